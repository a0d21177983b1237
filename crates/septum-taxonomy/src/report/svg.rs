//! The heat map and the threat matrix as one picture, for a README or a slide.

use super::{PALETTE, escape, provenance, ranked};
use crate::fingerprint::figure;
use crate::{CREDIT, Card, Layer, Rating, Strength, Threat};

const MARGIN: usize = 24;
const ROW: usize = 28;
const COLUMN: usize = 50;
const LAYERS: usize = 230;
const THREATS: usize = LAYERS + 7 * COLUMN + 16;
const EVIDENCE: usize = THREATS + 7 * COLUMN + 12;
const WIDTH: usize = EVIDENCE + 170;
const TOP: usize = 128;
/// What fits in the columns of text.
const LETTERS: usize = 26;

const STYLE: &str = "text { fill: var(--on-cell, var(--ink)); font: 13px Inter, system-ui, sans-serif; dominant-baseline: central }
.middle { text-anchor: middle } .bold { font-weight: 600 } .title { font-size: 20px } .soft { fill: var(--soft); font-size: 11px }
rect { fill: var(--cell, var(--page)) } line { stroke: var(--line) } path { fill: var(--dot) }
circle { fill: none; stroke: var(--dot); stroke-width: 1.5 } .full circle { fill: var(--dot) }";

/// The same figures as the page shows.
pub fn svg(cards: &[Card]) -> String {
    let mut parts = vec![text(MARGIN, 36, "bold title", "Agent sandbox scores")];
    let layers =
        Layer::ALL.map(|layer| (middle(LAYERS, layer as usize), layer.to_string(), layer.name()));
    let threats = Threat::ALL
        .map(|threat| (middle(THREATS, threat as usize), threat.to_string(), threat.name()));
    for (x, code, name) in layers.into_iter().chain(threats) {
        parts.push(text(x, TOP - 14, "middle bold", &code));
        parts.push(format!(
            "<g transform='translate({x} {}) rotate(-45)'>{}</g>",
            TOP - 30,
            text(0, 0, "soft", name)
        ));
    }
    parts.extend(
        ranked(cards).into_iter().enumerate().map(|(index, card)| row(card, TOP + index * ROW)),
    );

    let bottom = TOP + cards.len() * ROW;
    for strength in Strength::ALL {
        let x = MARGIN + strength as usize * 130;
        parts.push(cell(x, bottom + 14, Some(strength), &strength.to_string()));
        parts.push(text(x + COLUMN + 4, bottom + 28, "soft", strength.name()));
    }
    for rating in Rating::ALL {
        let x = THREATS + 100 + rating as usize * 76;
        parts.extend([
            dot(x, bottom + 28, rating),
            text(x + 14, bottom + 28, "soft", rating.name()),
        ]);
    }
    let key = "Each cell is strength.granularity; a dash is out of scope, or not measured. T3 shows local, then remote.";
    parts.extend([
        text(MARGIN, bottom + 62, "soft", key),
        text(MARGIN, bottom + 80, "soft", CREDIT),
    ]);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' role='img'>\n<title>Agent sandbox scores</title>\n\
         <style>{PALETTE}{STYLE}</style>\n<rect width='100%' height='100%' rx='10'/>\n{}\n</svg>\n",
        bottom + 104,
        parts.join("\n"),
    )
}

fn row(card: &Card, top: usize) -> String {
    let (y, coverage) = (top + ROW / 2, card.coverage());
    let layers = Layer::ALL.map(|layer| {
        cell(
            LAYERS + layer as usize * COLUMN,
            top,
            card.cell(layer).strength,
            &card.cell(layer).to_string(),
        )
    });
    let threats = Threat::ALL.map(|threat| {
        let x = middle(THREATS, threat as usize);
        match threat {
            Threat::Destruction => dot(x - 9, y, coverage.local) + &dot(x + 9, y, coverage.remote),
            _ => dot(x, y, coverage.of(threat)),
        }
    });
    format!(
        "<g class='row'><line x1='{MARGIN}' x2='{}' y1='{top}' y2='{top}'/>{}{}{}{}</g>",
        WIDTH - MARGIN,
        text(MARGIN, y, "name", &fitted(&card.name)),
        layers.concat(),
        threats.concat(),
        match card.mark() {
            Some(mark) => text(EVIDENCE, y, "bold", mark),
            None => text(EVIDENCE, y, "soft", &fitted(&provenance(card))),
        },
    )
}

fn cell(x: usize, top: usize, strength: Option<Strength>, label: &str) -> String {
    format!(
        "<g class='s{}'><rect x='{}' y='{}' width='{}' height='{}' rx='4'/>{}</g>",
        figure(strength),
        x + 2,
        top + 2,
        COLUMN - 4,
        ROW - 4,
        text(x + COLUMN / 2, top + ROW / 2, "middle bold", label),
    )
}

fn dot(x: usize, y: usize, rating: Rating) -> String {
    let half = if rating == Rating::Partial {
        format!("<path d='M{x} {y}m0 -7a7 7 0 0 0 0 14z'/>")
    } else {
        String::new()
    };
    format!("<g class='{}'><circle cx='{x}' cy='{y}' r='7'/>{half}</g>", rating.name())
}

fn text(x: usize, y: usize, class: &str, text: &str) -> String {
    format!("<text x='{x}' y='{y}' class='{class}'>{}</text>", escape(text))
}

fn middle(start: usize, column: usize) -> usize {
    start + column * COLUMN + COLUMN / 2
}

fn fitted(text: &str) -> String {
    if text.chars().count() <= LETTERS {
        text.into()
    } else {
        text.chars().take(LETTERS - 1).chain(['…']).collect()
    }
}
