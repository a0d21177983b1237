//! The page. Its tables are complete without the script, which only filters, sorts and stacks.

use super::{PALETTE, escape, provenance, ranked, tables::tables};
use crate::fingerprint::figure;
use crate::{CREDIT, Card, Coverage, Granularity, Layer, Rating, Strength, Tag, Threat};

/// The choices of the "runs on" filter.
const SETTINGS: [(&str, &[Tag]); 5] = [
    ("Linux alone", &[Tag::Linux]),
    ("Linux with Docker", &[Tag::Linux, Tag::Docker]),
    ("macOS alone", &[Tag::Mac]),
    ("macOS with Docker", &[Tag::Mac, Tag::Docker]),
    ("Linux or a cloud service", &[Tag::Linux, Tag::Cloud]),
];

/// The heat map, the threat matrix, filters and a composer, in a page that loads nothing else.
pub fn html(cards: &[Card]) -> String {
    format!(
        include_str!("page.html"),
        palette = PALETTE,
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        tables = tables(),
        credit = CREDIT,
        count = cards.len(),
        settings = each(SETTINGS.iter().enumerate(), |(index, (name, _))| format!(
            "<option value={index}>{name}</option>"
        )),
        orders = each(Layer::ALL, |layer| format!(
            "<option value={}>{layer} {}</option>",
            layer as u8,
            layer.name()
        )),
        chips = each(Threat::ALL, |threat| {
            format!(
                "<label title='{}'><input type=checkbox name=covers value={threat}>{threat}</label>",
                threat.name()
            )
        }),
        layer_heads = each(Layer::ALL, |layer| format!(
            "<th class=layer scope=col><span>{}</span>{layer}</th>",
            layer.name()
        )),
        threat_heads = each(Threat::ALL, |threat| format!(
            "<th class=threat scope=col><span>{}</span>{threat}</th>",
            threat.name()
        )),
        rows = each(ranked(cards), row),
        stack = cells(&Card::default()),
        strengths = each(Strength::ALL, |strength| {
            format!(
                "<dt><b class='s s{strength}'>{strength}</b><dd><em>{}</em>: {}",
                strength.name(),
                strength.meaning()
            )
        }),
        granularities = Granularity::ALL
            .map(|granularity| format!("{granularity} {}", granularity.name()))
            .join(", "),
        threats = each(Threat::ALL, |threat| {
            format!(
                "<dt>{threat}<dd><em>{}</em>: {}",
                threat.name(),
                each(threat.layers(), |layer| format!("{layer} "))
            )
        }),
    )
}

fn each<T>(items: impl IntoIterator<Item = T>, render: impl Fn(T) -> String) -> String {
    items.into_iter().map(render).collect()
}

fn row(card: &Card) -> String {
    let usable = SETTINGS
        .iter()
        .enumerate()
        .filter(|(_, (_, available))| Tag::usable(&card.portability, available));
    let tags = card.portability.iter().map(|tag| tag.name()).collect::<Vec<_>>().join(" ");
    let about: Vec<String> =
        [tags, provenance(card)].into_iter().filter(|part| !part.is_empty()).collect();
    format!(
        "<tr data-name='{name}' data-fingerprint='{}' data-ephemeral={} data-settings='{}'>\
         <th scope=row><label><input type=checkbox><span>{name}{mark}<small>{}</small></span></label></th>{}</tr>\n",
        card.fingerprint(),
        card.is_throwaway_machine(),
        each(usable, |(index, _)| index.to_string()),
        escape(&about.join(" · ")),
        cells(card),
        name = escape(&card.name),
        mark = each(card.mark(), |mark| format!(
            " <mark title='It cannot: {}'>{mark}</mark>",
            escape(&card.broken_work.join("; "))
        )),
    )
}

fn cells(card: &Card) -> String {
    let layers = each(Layer::ALL, |layer| {
        let cell = card.cell(layer);
        let granularity =
            cell.granularity.map(|granularity| format!("<small>.{granularity}</small>"));
        let (strength, note) = (figure(cell.strength), escape(&cell.note));
        format!(
            "<td class=layer title='{note}'><b class='s s{strength}'>{strength}{}</b></td>",
            granularity.unwrap_or_default()
        )
    });
    let coverage = card.coverage();
    layers + &each(Threat::ALL, |threat| rating(&coverage, threat))
}

fn rating(coverage: &Coverage, threat: Threat) -> String {
    let dot = |rule: &str, rating: Rating| {
        format!(
            "<i role=img data-rule={rule} class={name} aria-label='{rule} {name}'></i>",
            name = rating.name()
        )
    };
    let dots = match threat {
        Threat::Destruction => dot("local", coverage.local) + &dot("remote", coverage.remote),
        _ => dot(&threat.to_string(), coverage.of(threat)),
    };
    format!(
        "<td class=threat data-threat={threat} data-rating={}>{dots}</td>",
        coverage.of(threat).name()
    )
}
