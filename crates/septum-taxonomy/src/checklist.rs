//! The eight-question checklist: from answers to requirements to ranked products.

use std::cmp::Reverse;

use crate::Strength::{Kernel, Software, Structural};
use crate::{Card, Layer, Pattern, Rating, Strength, Tag, Threat};

/// The answers, in the checklist's order.
#[derive(Clone, Debug)]
pub struct Answers {
    pub untrusted_code: bool,
    pub remote_writes: bool,
    pub needs_network: bool,
    pub credentials: Credentials,
    pub unattended: bool,
    pub trail: Trail,
    pub persistent: bool,
    /// The systems and infrastructure at hand. Empty means no constraint.
    pub available: Vec<Tag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credentials {
    None,
    ReadOnly,
    ReadWrite,
}

/// Whether an audit trail is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trail {
    None,
    Needed,
    Regulated,
}

/// One thing that an answer asks of a sandbox.
#[derive(Clone, Debug)]
pub struct Requirement {
    /// The answer that it follows from.
    pub because: &'static str,
    /// Advice only affects the ranking.
    pub advised: bool,
    need: Need,
}

/// A product or a pair, held against the requirements.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub card: Card,
    pub pattern: Option<Pattern>,
    /// How each requirement that it meets is met.
    pub reasons: Vec<String>,
    /// The requirements that it misses, advice included.
    pub unmet: Vec<Requirement>,
}

/// The outcome of the checklist. Each list has its best candidate first.
#[derive(Debug)]
pub struct Recommendation {
    pub requirements: Vec<Requirement>,
    /// Products that meet every requirement alone.
    pub singles: Vec<Candidate>,
    /// Pairs that meet every requirement, of products that do not.
    pub pairs: Vec<Candidate>,
    /// Only if both other lists are empty: the products and pairs that miss the least.
    pub nearest: Vec<Candidate>,
}

#[derive(Clone, Debug)]
enum Need {
    AnyOf(Vec<Layer>, Strength),
    Full(Threat),
}

/// Ranks `cards` by requirements missed, advice missed, threats left uncovered, and then total strength.
pub fn recommend(answers: &Answers, cards: &[Card]) -> Recommendation {
    let requirements = answers.requirements();
    let usable = cards.iter().filter(|card| card.broken_work.is_empty()).filter(|card| {
        answers.available.is_empty() || Tag::usable(&card.portability, &answers.available)
    });
    let (mut singles, short): (Vec<_>, Vec<_>) = usable
        .map(|card| Candidate::new(card.clone(), None, &requirements))
        .partition(Candidate::qualifies);

    // A workload runs on one provider's machines, so two managed services do not stack.
    let managed = |card: &Card| card.portability.contains(&Tag::Cloud);
    let couples = short
        .iter()
        .enumerate()
        .flat_map(|(i, a)| short[i + 1..].iter().map(move |b| [&a.card, &b.card]));
    let (mut pairs, short_pairs): (Vec<_>, Vec<_>) = couples
        .filter(|parts| !parts.iter().all(|part| managed(part)))
        .map(|parts| Candidate::new(Card::compose(&parts), Pattern::of(&parts), &requirements))
        .partition(Candidate::qualifies);

    let mut nearest = if singles.is_empty() && pairs.is_empty() {
        [short, short_pairs].concat()
    } else {
        Vec::new()
    };
    for list in [&mut singles, &mut pairs, &mut nearest] {
        list.sort_by_cached_key(Candidate::rank);
    }
    Recommendation { requirements, singles, pairs, nearest }
}

impl Answers {
    pub fn requirements(&self) -> Vec<Requirement> {
        use Layer::{Audit, Compute, Governance, Network};
        let must = |layers: &[Layer], strength, because| Requirement {
            because,
            advised: false,
            need: Need::AnyOf(layers.into(), strength),
        };
        let should = |layer, strength, because| Requirement {
            advised: true,
            ..must(&[layer], strength, because)
        };
        let (online, has_credentials) = (self.needs_network, self.credentials != Credentials::None);
        let changes_remotes = self.remote_writes && self.credentials != Credentials::ReadOnly;
        let table = [
            (self.untrusted_code, must(&[Compute], Structural, "the code is untrusted")),
            (!self.untrusted_code, must(&[Compute], Software, "the code is reviewed")),
            (
                changes_remotes,
                must(&[Network, Governance], Software, "it writes to remote resources"),
            ),
            (!online, must(&[Network], Structural, "it needs no network")),
            (online, must(&[Network], Software, "it needs the network")),
            (
                online && !has_credentials,
                should(Layer::Credentials, Software, "it needs the network"),
            ),
            (online && self.trail == Trail::None, should(Audit, Software, "it needs the network")),
            (has_credentials, must(&[Layer::Credentials], Software, "it handles credentials")),
            (has_credentials, should(Layer::Credentials, Structural, "it handles credentials")),
            (self.unattended, must(&[Governance], Software, "nobody watches it")),
            (self.trail == Trail::Needed, must(&[Audit], Software, "an audit trail is needed")),
            (
                self.trail == Trail::Regulated,
                must(&[Audit], Kernel, "regulation asks for an audit trail"),
            ),
            (
                self.persistent,
                Requirement {
                    because: "the box persists",
                    advised: false,
                    need: Need::Full(Threat::Persistence),
                },
            ),
        ];
        table
            .into_iter()
            .filter_map(|(applies, requirement)| applies.then_some(requirement))
            .collect()
    }
}

impl Requirement {
    /// What is asked, as in `L4 or L6 ≥ 2`.
    pub fn asks(&self) -> String {
        match &self.need {
            Need::AnyOf(layers, strength) => {
                format!(
                    "{} ≥ {strength}",
                    layers.iter().map(Layer::to_string).collect::<Vec<_>>().join(" or ")
                )
            }
            Need::Full(threat) => format!("{threat} full"),
        }
    }

    /// What of `card` meets this, if anything does.
    fn met_by(&self, card: &Card) -> Option<String> {
        match &self.need {
            Need::AnyOf(layers, strength) => layers.iter().find_map(|&layer| {
                let has = card.fingerprint().strength(layer);
                (has >= *strength).then(|| format!("{layer} is {has}"))
            }),
            Need::Full(threat) => {
                (card.coverage().of(*threat) == Rating::Full).then(|| format!("{threat} is full"))
            }
        }
    }
}

impl Candidate {
    fn new(card: Card, pattern: Option<Pattern>, requirements: &[Requirement]) -> Self {
        let (mut reasons, mut unmet) = (Vec::new(), Vec::new());
        for requirement in requirements {
            match requirement.met_by(&card) {
                Some(reason) if reasons.contains(&reason) => {}
                Some(reason) => reasons.push(reason),
                None => unmet.push(requirement.clone()),
            }
        }
        Self { card, pattern, reasons, unmet }
    }

    fn qualifies(&self) -> bool {
        self.unmet.iter().all(|requirement| requirement.advised)
    }

    fn rank(&self) -> impl Ord + use<> {
        let missed = self.unmet.iter().filter(|requirement| !requirement.advised).count();
        let total: u8 =
            Layer::ALL.iter().map(|&layer| self.card.fingerprint().strength(layer) as u8).sum();
        (missed, self.unmet.len(), self.card.coverage().uncovered().len(), Reverse(total))
    }
}
