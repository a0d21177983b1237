//! Score cards: a fingerprint with its granularity, notes and provenance.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::fingerprint::figure;
use crate::{Coverage, Fingerprint, Granularity, Layer, ParseError, Strength, Tag, parse};

/// Everything that is known about one sandbox, or about a stack of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Card {
    pub name: String,
    pub portability: Vec<Tag>,
    /// L1 first.
    pub layers: [Cell; 7],
    /// Declared to be thrown away after each use.
    pub ephemeral: bool,
    /// The ordinary work that fails in it. Blocking everything is easy, so it meets no requirement.
    pub broken_work: Vec<String>,
    /// What measurement alone gave, where the sandbox's own claim changed a figure.
    pub measured: Option<Fingerprint>,
    pub notes: Option<String>,
    pub last_reviewed: Option<String>,
    pub evidence_level: Option<String>,
    pub reviewed_by: Option<String>,
}

/// The score of one layer. Displays as `S.G`, `S` or `-`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Cell {
    #[serde(rename = "s")]
    pub strength: Option<Strength>,
    #[serde(rename = "g")]
    pub granularity: Option<Granularity>,
    pub note: String,
}

impl Card {
    /// A card from a typed fingerprint, named after it. `S.G` cells keep their granularity.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let card = Self { layers: parse::cells(text)?, ..Self::default() };
        Ok(Self { name: card.fingerprint().to_string(), ..card })
    }

    /// The cards stacked: each layer takes the strongest cell, with a note of where it came from.
    pub fn compose(parts: &[&Self]) -> Self {
        let fingerprint = parts
            .iter()
            .map(|part| part.fingerprint())
            .fold(Fingerprint::default(), Fingerprint::compose);
        let layers = Layer::ALL.map(|layer| {
            let givers = parts.iter().filter(|part| {
                fingerprint[layer].is_some() && part.cell(layer).strength == fingerprint[layer]
            });
            // `max_by_key` keeps the last of equals, and the first should win.
            let giver = givers.rev().max_by_key(|part| part.cell(layer).granularity);
            giver
                .map(|part| Cell {
                    note: format!("from {}", part.name),
                    ..part.cell(layer).clone()
                })
                .unwrap_or_default()
        });
        let name = parts.iter().map(|part| part.name.as_str()).collect::<Vec<_>>().join(" + ");
        let measured = parts
            .iter()
            .map(|part| part.measured.unwrap_or(part.fingerprint()))
            .fold(Fingerprint::default(), Fingerprint::compose);
        let broken_work = BTreeSet::from_iter(parts.iter().flat_map(|part| &part.broken_work));
        Self {
            name,
            layers,
            broken_work: broken_work.into_iter().cloned().collect(),
            measured: Some(measured).filter(|measured| *measured != fingerprint),
            ephemeral: parts.iter().any(|part| part.is_throwaway_machine()),
            ..Self::default()
        }
    }

    pub fn cell(&self, layer: Layer) -> &Cell {
        &self.layers[layer as usize]
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(Layer::ALL.map(|layer| self.cell(layer).strength))
    }

    pub fn coverage(&self) -> Coverage {
        Coverage::new(self.fingerprint(), self.ephemeral)
    }

    /// The mark to show beside its figures, if it needs one.
    pub fn mark(&self) -> Option<&'static str> {
        (!self.broken_work.is_empty()).then_some("breaks ordinary work")
    }

    /// An ephemeral wrapper around a lasting machine does not make the stack ephemeral.
    pub(crate) fn is_throwaway_machine(&self) -> bool {
        self.ephemeral && self.cell(Layer::Compute).strength == Some(Strength::Structural)
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", figure(self.strength))?;
        self.granularity.map_or(Ok(()), |granularity| write!(f, ".{granularity}"))
    }
}
