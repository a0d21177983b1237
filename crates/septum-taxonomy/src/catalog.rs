//! The published scores, and finding a product by its name.

use crate::Card;

/// To be shown wherever the taxonomy or its published scores are.
pub const CREDIT: &str = "The Agent Sandbox Taxonomy 1.0 and its published scores (April 2026, commit 75d13ea) \
    are the work of the contributors to github.com/kajogo777/the-agent-sandbox-taxonomy.";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("no product is named {0:?}")]
    Unknown(String),
    #[error("{name:?} could be any of: {}", .candidates.join(", "))]
    Ambiguous { name: String, candidates: Vec<String> },
}

/// The products that the taxonomy's contributors scored.
pub fn published() -> Vec<Card> {
    let rows = include_str!("../data/published.csv").lines().skip(1);
    rows.map(|row| published_card(row).expect("the built-in table is well formed")).collect()
}

/// The card called `name`, else the only one that has it in its name. Case and punctuation do not count.
pub fn find<'a>(cards: &'a [Card], name: &str) -> Result<&'a Card, NameError> {
    let wanted = words(name);
    let matching = |test: &dyn Fn(&[String]) -> bool| -> Vec<&Card> {
        cards.iter().filter(|card| !wanted.is_empty() && test(&words(&card.name))).collect()
    };
    let mut found = matching(&|words| words.concat() == wanted.concat());
    if found.is_empty() {
        found = matching(&|words| words.windows(wanted.len()).any(|window| window == wanted));
    }
    match found[..] {
        [card] => Ok(card),
        [] => Err(NameError::Unknown(name.into())),
        _ => Err(NameError::Ambiguous {
            name: name.into(),
            candidates: found.iter().map(|card| card.name.clone()).collect(),
        }),
    }
}

fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

fn published_card(row: &str) -> Option<Card> {
    let fields: Vec<&str> = row.split(',').collect();
    let [name, ref cells @ .., tags, evidence, reviewed] = fields[..] else { return None };
    Some(Card {
        name: name.into(),
        portability: tags.split(' ').map(|tag| tag.parse().ok()).collect::<Option<_>>()?,
        evidence_level: Some(evidence.into()),
        last_reviewed: (!reviewed.is_empty()).then(|| reviewed.into()),
        ..Card::parse(&cells.join("/")).ok()?
    })
}
