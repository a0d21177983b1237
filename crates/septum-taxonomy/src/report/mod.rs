//! Score cards as one self-contained HTML page, or as an SVG picture.

mod html;
mod svg;
mod tables;

pub use html::html;
pub use svg::svg;

use crate::Card;

/// The colours of strengths and ratings, light and dark, for both forms.
const PALETTE: &str = include_str!("palette.css");

/// The cards in the order shown: of those that can be worked in, the fewest uncovered threats first.
fn ranked(cards: &[Card]) -> Vec<&Card> {
    let mut ranked: Vec<&Card> = cards.iter().collect();
    ranked.sort_by_cached_key(|card| {
        (card.mark(), card.coverage().uncovered().len(), card.name.to_lowercase())
    });
    ranked
}

/// How a card's figures came about, and when.
fn provenance(card: &Card) -> String {
    let parts = [&card.evidence_level, &card.last_reviewed];
    parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(", ")
}

/// Makes text safe in an element or a quoted attribute. XML cannot hold control characters at all.
fn escape(text: &str) -> String {
    let safe = |c: char| match c {
        '<' | '>' | '&' | '"' | '\'' => format!("&#{};", u32::from(c)),
        '\n' | '\t' => " ".into(),
        '\0'..='\u{1f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}'
        | '\u{fffe}'
        | '\u{ffff}' => "\u{fffd}".into(),
        _ => c.into(),
    };
    text.chars().map(safe).collect()
}
