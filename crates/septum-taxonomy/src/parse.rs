//! Fingerprints as people type or paste them.

use std::str::FromStr;

use crate::{Cell, Fingerprint, Granularity, Layer, Strength};

/// Why some text is not a fingerprint. Positions count from 1.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("position {} is missing: a fingerprint has 7, as in 4/4/4/0/2/-/2", .found + 1)]
    TooFew { found: usize },
    #[error("position 8 is one too many: a fingerprint has 7, as in 4/4/4/0/2/-/2")]
    TooMany,
    #[error(
        "position {position} ({layer}): {found:?} is not a strength; write 0 to 4, or - for out of scope"
    )]
    Strength { position: usize, layer: Layer, found: String },
    #[error(
        "position {position} ({layer}): {found:?} is not a granularity; write 0 to 3 after the dot"
    )]
    Granularity { position: usize, layer: Layer, found: String },
    #[error("position {position}: {found:?} is not a layer; write L1 to L7")]
    Label { position: usize, found: String },
    #[error("position {position}: {layer} is given twice")]
    Repeated { position: usize, layer: Layer },
}

impl FromStr for Fingerprint {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Ok(Self(cells(text)?.map(|cell| cell.strength)))
    }
}

/// Reads seven cells, each `S`, `S.G` or a dash, with or without its `L1:` label.
pub(crate) fn cells(text: &str) -> Result<[Cell; 7], ParseError> {
    let text = text
        .trim_matches(|c: char| c.is_whitespace() || "\u{feff}\u{200b}`*|\"'“”‘’[]()".contains(c));
    let parts: Vec<&str> =
        match ['/', '|', ';', ','].into_iter().find(|&separator| text.contains(separator)) {
            Some(separator) => text.split(separator).collect(),
            None => text.split_whitespace().collect(),
        };
    let mut cells: [Option<Cell>; 7] = Default::default();
    for (index, part) in parts.iter().enumerate() {
        let position = index + 1;
        let by_position = *Layer::ALL.get(index).ok_or(ParseError::TooMany)?;
        let (layer, value) = match part.split_once([':', '=']) {
            Some((label, value)) => (
                layer(label)
                    .ok_or_else(|| ParseError::Label { position, found: excerpt(label) })?,
                value,
            ),
            None => (by_position, *part),
        };
        if cells[layer as usize].replace(cell(value, position, layer)?).is_some() {
            return Err(ParseError::Repeated { position, layer });
        }
    }
    if parts.len() < cells.len() {
        return Err(ParseError::TooFew { found: parts.len() });
    }
    Ok(cells.map(Option::unwrap_or_default))
}

pub(crate) fn layer(label: &str) -> Option<Layer> {
    Layer::ALL.into_iter().find(|layer| layer.to_string().eq_ignore_ascii_case(label.trim()))
}

/// One step of `scale`, by its digit; `Some(None)` for any dash, and `None` for anything else.
pub(crate) fn step<T: Copy>(text: &str, scale: &[T]) -> Option<Option<T>> {
    let text = text.trim();
    let is_dash = |c| {
        matches!(
            c,
            '-' | '~' | '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe58}' | '\u{fe63}' | '\u{ff0d}'
        )
    };
    match text.as_bytes() {
        [digit @ b'0'..=b'9'] => scale.get(usize::from(digit - b'0')).copied().map(Some),
        [] => None,
        _ => (text.chars().all(is_dash) || text.eq_ignore_ascii_case("null")).then_some(None),
    }
}

fn cell(text: &str, position: usize, layer: Layer) -> Result<Cell, ParseError> {
    let (s, g) = text.split_once('.').unwrap_or((text, "-"));
    let strength = step(s, &Strength::ALL).ok_or_else(|| ParseError::Strength {
        position,
        layer,
        found: excerpt(s),
    })?;
    let granularity = step(g, &Granularity::ALL).ok_or_else(|| ParseError::Granularity {
        position,
        layer,
        found: excerpt(g),
    })?;
    Ok(Cell { strength, granularity: strength.and(granularity), note: String::new() })
}

fn excerpt(text: &str) -> String {
    text.trim().chars().take(24).collect()
}
