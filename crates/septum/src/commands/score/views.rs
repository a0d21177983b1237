//! Score cards as pages and as JSON.

use anstyle::{AnsiColor, Style};
use septum_taxonomy::{Card, Cell, Granularity, Layer, Rating, Strength, Threat, Warning};
use serde_json::{Value, json};

use super::page::{Page, Span, plain};

pub fn json(card: &Card) -> Value {
    let layers: serde_json::Map<String, Value> =
        Layer::ALL.into_iter().map(|layer| (layer.to_string(), json!(card.cell(layer)))).collect();
    json!({
        "name": card.name,
        "fingerprint": card.fingerprint(),
        "fingerprint_full": card.fingerprint().full(),
        "threats": card.coverage(),
        "layers": layers,
        "warnings": Warning::of(card.fingerprint()).into_iter().map(Warning::text).collect::<Vec<_>>(),
        "portability": card.portability,
        "ephemeral": card.ephemeral,
        "broken_work": card.broken_work,
        "measured": card.measured,
        "notes": card.notes,
        "evidence_level": card.evidence_level,
        "last_reviewed": card.last_reviewed,
        "reviewed_by": card.reviewed_by,
    })
}

/// Adds one card in full.
pub fn card(page: Page, card: &Card) -> Page {
    let (fingerprint, coverage) = (card.fingerprint(), card.coverage());
    let tags = card.portability.iter().map(|tag| tag.name()).collect::<Vec<_>>().join(", ");
    let facts = [
        Some(format!("Fingerprint {fingerprint}")),
        (!tags.is_empty()).then(|| format!("portability: {tags}")),
        card.ephemeral.then(|| "ephemeral".into()),
        card.evidence_level.as_ref().map(|level| format!("evidence: {level}")),
        card.last_reviewed.as_ref().map(|date| format!("reviewed {date}")),
    ];
    let layers = Layer::ALL.map(|layer| {
        let cell = card.cell(layer);
        let scales = [cell.strength.map(Strength::name), cell.granularity.map(Granularity::name)];
        let meaning = scales.into_iter().flatten().collect::<Vec<_>>().join(", ");
        vec![
            plain(format!("{layer} {}", layer.name())),
            score(cell),
            plain(meaning),
            plain(cell.note.split_whitespace().collect::<Vec<_>>().join(" ")),
        ]
    });
    let threats = Threat::ALL.map(|threat| {
        let rests_on = threat.layers().iter().map(Layer::to_string).collect::<Vec<_>>().join(" ");
        vec![
            plain(format!("{threat} {}", threat.name())),
            Span(coverage.describe(threat), colour(coverage.of(threat))),
            plain(rests_on),
        ]
    });
    let page = page
        .heading(&card.name)
        .text(facts.into_iter().flatten().collect::<Vec<_>>().join("; "))
        .table(["Layer", "Score", "Meaning", "Note"], layers)
        .table(["Threat", "Coverage", "Rests on"], threats);
    let warnings =
        Warning::of(fingerprint).into_iter().map(|warning| format!("Warning: {}", warning.text()));
    card.notes
        .iter()
        .filter(|notes| !notes.is_empty())
        .cloned()
        .chain(
            card.mark()
                .map(|mark| format!("It {mark}, and cannot: {}.", card.broken_work.join("; "))),
        )
        .chain(warnings)
        .fold(page, Page::text)
}

/// Adds a table with one row for each card.
pub fn matrix(page: Page, cards: &[Card]) -> Page {
    let header = ["Sandbox".into()]
        .into_iter()
        .chain(Layer::ALL.map(|layer| layer.to_string()))
        .chain(Threat::ALL.map(|threat| threat.to_string()));
    let row = |card: &Card| {
        let coverage = card.coverage();
        let threats =
            Threat::ALL.map(|threat| Span(coverage.symbol(threat), colour(coverage.of(threat))));
        let marked = |mark| Span(format!("{} ({mark})", card.name), colour(Rating::None));
        [card.mark().map_or_else(|| plain(&card.name), marked)]
            .into_iter()
            .chain(card.layers.iter().map(score))
            .chain(threats)
            .collect()
    };
    let layers =
        Layer::ALL.map(|layer| format!("{layer} {}", layer.name().to_lowercase())).join(", ");
    let threats =
        Threat::ALL.map(|threat| format!("{threat} {}", threat.name().to_lowercase())).join(", ");
    page.table(header, cards.iter().map(row))
        .text(format!("Strength.granularity of {layers}."))
        .text(format!("● full, ◐ partial or ○ no coverage of {threats}. L is local, R remote."))
}

pub fn mechanisms() -> Page {
    let strengths = Strength::ALL.map(|strength| {
        vec![plain(format!("{strength} {}", strength.name())), plain(strength.meaning())]
    });
    let rows = septum_taxonomy::mechanisms().into_iter().map(|mechanism| {
        let layer = format!("{} {}", mechanism.layer, mechanism.layer.name());
        [&layer, mechanism.strength, mechanism.granularity, mechanism.name].map(plain).into()
    });
    Page::default()
        .table(["Strength", "Meaning"], strengths)
        .table(["Layer", "Strength", "Granularity", "Mechanism"], rows)
}

pub fn colour(rating: Rating) -> Style {
    match rating {
        Rating::Full => AnsiColor::Green,
        Rating::Partial => AnsiColor::Yellow,
        Rating::None => AnsiColor::Red,
    }
    .on_default()
}

fn score(cell: &Cell) -> Span {
    let style = match cell.strength {
        None => Style::new().dimmed(),
        Some(Strength::Unenforced) => colour(Rating::None),
        Some(Strength::Cooperative) => colour(Rating::Partial),
        Some(Strength::Software) => colour(Rating::Full),
        Some(Strength::Kernel | Strength::Structural) => colour(Rating::Full).bold(),
    };
    Span(cell.to_string(), style)
}
