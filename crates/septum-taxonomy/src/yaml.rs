//! Score card files, in the shape in which the taxonomy publishes its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_norway::Value;

use crate::{Card, Cell, Fingerprint, Granularity, Layer, Strength, Tag, parse};

/// The parser takes time by the square of this depth before it refuses a file.
const MAX_BRACKETS: usize = 1000;

/// Why a file is not a list of score cards.
#[derive(Debug, thiserror::Error)]
pub enum CardError {
    #[error(transparent)]
    Yaml(#[from] serde_norway::Error),
    #[error("line {line} {fault}")]
    Pasted { line: usize, fault: &'static str, source: serde_norway::Error },
    #[error("its brackets are nested more than {MAX_BRACKETS} deep")]
    TooDeep,
    #[error("the file lists no product under `products:`")]
    Empty,
    #[error("product {number} has no name")]
    Unnamed { number: usize },
    #[error("product {product:?}, layer {layer}: {problem}")]
    Layer { product: String, layer: String, problem: String },
}

/// Reads the cards of one file. A layer that is left out or misspelt is an error, never a dash.
pub fn read_cards(text: &str) -> Result<Vec<Card>, CardError> {
    let text = text.trim_start_matches('\u{feff}');
    let deeper = |depth: usize, byte| match byte {
        b'[' | b'{' => (depth < MAX_BRACKETS).then_some(depth + 1),
        b']' | b'}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    text.bytes().try_fold(0, deeper).ok_or(CardError::TooDeep)?;
    // A typed map would let the later of two equal keys win in silence; `Value` refuses them.
    if serde_norway::from_str::<Value>(text).map_err(|error| explain(text, error))?.is_null() {
        return Err(CardError::Empty);
    }
    let file: File<RawCell> = serde_norway::from_str(text).map_err(|error| explain(text, error))?;
    if file.products.is_empty() {
        return Err(CardError::Empty);
    }
    file.products.into_iter().zip(1..).map(|(product, number)| product.into_card(number)).collect()
}

/// Writes cards so that [`read_cards`] gives them back.
pub fn write_cards(cards: &[Card]) -> Result<String, CardError> {
    let product = |card: Card| Product {
        layers: Layer::ALL.iter().map(Layer::to_string).zip(card.layers.map(Some)).collect(),
        name: card.name,
        portability: Some(card.portability),
        ephemeral: card.ephemeral,
        broken_work: card.broken_work,
        measured: card.measured,
        notes: card.notes,
        last_reviewed: card.last_reviewed,
        evidence_level: card.evidence_level,
        reviewed_by: card.reviewed_by,
    };
    Ok(serde_norway::to_string(&File { products: cards.iter().cloned().map(product).collect() })?)
}

/// Names what pasting does to YAML, which is invisible and which the parser's message does not tell.
fn explain(text: &str, source: serde_norway::Error) -> CardError {
    let fault = |line: &str| match line.trim_start_matches(' ') {
        rest if rest.starts_with('\t') => Some("is indented with a tab; use spaces"),
        rest if rest.starts_with("```") => Some("is a Markdown fence; remove it"),
        rest if rest.starts_with('\u{a0}')
            || rest.contains(":\u{a0}")
            || rest.starts_with("-\u{a0}") =>
        {
            Some("has a no-break space; use a plain one")
        }
        _ => None,
    };
    match text.lines().zip(1..).find_map(|(text, line)| Some((line, fault(text)?))) {
        Some((line, fault)) => CardError::Pasted { line, fault, source },
        None => source.into(),
    }
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "a score card file, which starts with `products:`")]
struct File<C> {
    products: Vec<Product<C>>,
}

#[derive(Deserialize, Serialize)]
#[serde(expecting = "a product with `name` and `layers`")]
struct Product<C> {
    name: String,
    portability: Option<Vec<Tag>>,
    layers: BTreeMap<String, Option<C>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ephemeral: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    broken_work: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    measured: Option<Fingerprint>,
    notes: Option<String>,
    last_reviewed: Option<String>,
    evidence_level: Option<String>,
    reviewed_by: Option<String>,
}

/// The figures are read as text, so that `3`, `'3'` and every dash go through the fingerprint's parser.
#[derive(Deserialize)]
#[serde(expecting = "a layer with `s`, `g` and `note`, or null")]
struct RawCell {
    /// Naming the deserialiser makes the key required: a misspelt `s` must not read as a dash.
    #[serde(deserialize_with = "Option::deserialize")]
    s: Option<String>,
    g: Option<String>,
    note: Option<String>,
}

impl Product<RawCell> {
    fn into_card(self, number: usize) -> Result<Card, CardError> {
        let name = self.name.trim().to_owned();
        if name.is_empty() {
            return Err(CardError::Unnamed { number });
        }
        let error = |layer: &str, problem: &str| CardError::Layer {
            product: name.clone(),
            layer: layer.into(),
            problem: problem.into(),
        };
        let mut cells: [Option<Cell>; 7] = Default::default();
        for (label, raw) in self.layers {
            let layer =
                parse::layer(&label).ok_or_else(|| error(&label, "not a layer; write L1 to L7"))?;
            let cell = raw
                .map_or(Ok(Cell::default()), RawCell::into_cell)
                .map_err(|problem| error(&label, &problem))?;
            if cells[layer as usize].replace(cell).is_some() {
                return Err(error(&label, "given twice"));
            }
        }
        if let Some(layer) = Layer::ALL.into_iter().find(|&layer| cells[layer as usize].is_none()) {
            return Err(error(&layer.to_string(), "missing; write null if it is out of scope"));
        }
        Ok(Card {
            name,
            portability: self.portability.unwrap_or_default(),
            layers: cells.map(Option::unwrap_or_default),
            ephemeral: self.ephemeral,
            broken_work: self.broken_work,
            measured: self.measured,
            notes: self.notes,
            last_reviewed: self.last_reviewed,
            evidence_level: self.evidence_level,
            reviewed_by: self.reviewed_by,
        })
    }
}

impl RawCell {
    fn into_cell(self) -> Result<Cell, String> {
        let (s, g) = (self.s.as_deref().unwrap_or("-"), self.g.as_deref().unwrap_or("-"));
        let strength = parse::step(s, &Strength::ALL)
            .ok_or_else(|| format!("`s` is {s:?}; write 0 to 4, or null"))?;
        let granularity = parse::step(g, &Granularity::ALL)
            .ok_or_else(|| format!("`g` is {g:?}; write 0 to 3, or null"))?;
        Ok(Cell {
            strength,
            granularity: strength.and(granularity),
            note: self.note.unwrap_or_default(),
        })
    }
}
