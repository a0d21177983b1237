//! The rules as lookup tables, so that the page's script holds no scoring logic of its own.

use serde_json::{Value, json};

use crate::fingerprint::figure;
use crate::{Coverage, Fingerprint, Layer, Rating, Strength, Threat, Warning};

/// Every rule that the composer needs. A figure is `-` or a digit, as in a compact fingerprint.
pub fn tables() -> Value {
    let ratings = |ephemeral| {
        let rule = |threat: Threat, rate: &dyn Fn(Coverage) -> Rating| {
            tabulate(threat.layers(), |fingerprint| {
                rate(Coverage::new(fingerprint, ephemeral)) as u8
            })
        };
        let mut rules: serde_json::Map<String, Value> = Threat::ALL
            .into_iter()
            .map(|threat| (threat.to_string(), rule(threat, &|coverage| coverage.of(threat))))
            .collect();
        rules.insert("local".into(), rule(Threat::Destruction, &|coverage| coverage.local));
        rules.insert("remote".into(), rule(Threat::Destruction, &|coverage| coverage.remote));
        rules
    };
    let stacked = |a, b| figure(Fingerprint([a; 7]).compose(Fingerprint([b; 7]))[Layer::Compute]);
    let warning = |warning: Warning| {
        let rule = tabulate(&Warning::LAYERS, |fingerprint| {
            Warning::of(fingerprint).contains(&warning).into()
        });
        json!({"text": warning.text(), "rule": rule})
    };
    json!({
        "figures": String::from_iter(figures().map(figure)),
        "compose": figures().map(|a| String::from_iter(figures().map(|b| stacked(a, b)))).collect::<Vec<_>>(),
        "ratings": Rating::ALL.map(Rating::name),
        "lasting": ratings(false),
        "ephemeral": ratings(true),
        "warnings": Warning::ALL.map(warning),
    })
}

fn figures() -> impl Iterator<Item = Option<Strength>> {
    [None].into_iter().chain(Strength::ALL.map(Some))
}

/// One digit for each combination of figures at `layers`, the last layer varying fastest.
fn tabulate(layers: &[Layer], rule: impl Fn(Fingerprint) -> u8) -> Value {
    let mut all = vec![Fingerprint::default()];
    for &layer in layers {
        let with = |mut fingerprint: Fingerprint, strength| {
            fingerprint.0[layer as usize] = strength;
            fingerprint
        };
        all = all
            .into_iter()
            .flat_map(|base| figures().map(move |strength| with(base, strength)))
            .collect();
    }
    json!({
        "layers": layers.iter().map(|&layer| layer as u8).collect::<Vec<_>>(),
        "digits": all.into_iter().map(|fingerprint| char::from(b'0' + rule(fingerprint))).collect::<String>(),
    })
}
