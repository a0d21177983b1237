//! The known ways to stack sandboxes, and the known way to fool oneself.

use crate::Layer::{Compute, Credentials, Filesystem, Governance, Network};
use crate::Strength::{Kernel, Software, Structural, Unenforced};
use crate::{Card, Fingerprint, Layer, Tag};

/// A composition that the taxonomy describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Kubernetes,
    CloudFallback,
    PlatformAndPolicy,
    WrapperAndSidecar,
}

/// The anti-pattern: a strong box that protects little, because of what is left open beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warning {
    OpenNetwork,
    RawCredentials,
}

impl Pattern {
    /// The pattern that some two of `parts` form, judged by their tags and figures.
    pub fn of(parts: &[&Card]) -> Option<Self> {
        let indices = || 0..parts.len();
        let pairs: Vec<_> = indices()
            .flat_map(|a| indices().filter(move |&b| a != b).map(move |b| (parts[a], parts[b])))
            .collect();
        let all = [
            Self::Kubernetes,
            Self::CloudFallback,
            Self::PlatformAndPolicy,
            Self::WrapperAndSidecar,
        ];
        all.into_iter().find(|pattern| pairs.iter().any(|(base, added)| pattern.fits(base, added)))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Kubernetes => "Kubernetes stack",
            Self::CloudFallback => "local sandbox with a cloud fallback",
            Self::PlatformAndPolicy => "cloud platform plus policy layer",
            Self::WrapperAndSidecar => "process wrapper plus policy sidecar",
        }
    }

    fn fits(self, base: &Card, added: &Card) -> bool {
        let has = |card: &Card, layer, strength| card.fingerprint().strength(layer) >= strength;
        let cloud = |card: &Card| card.portability.contains(&Tag::Cloud);
        let platform = |card: &Card| cloud(card) && has(card, Compute, Kernel);
        let wrapper = |card: &Card| {
            !cloud(card)
                && card.fingerprint()[Compute] == Some(Kernel)
                && has(card, Filesystem, Software)
        };
        let policy = |card: &Card| {
            !cloud(card) && has(card, Network, Software) && has(card, Governance, Software)
        };
        match self {
            Self::Kubernetes => base.portability.contains(&Tag::K8s) && policy(added),
            Self::CloudFallback => {
                wrapper(base) && !policy(base) && cloud(added) && has(added, Compute, Structural)
            }
            Self::PlatformAndPolicy => platform(base) && policy(added),
            Self::WrapperAndSidecar => wrapper(base) && policy(added),
        }
    }
}

impl Warning {
    pub const ALL: [Self; 2] = [Self::OpenNetwork, Self::RawCredentials];
    /// The layers that the warnings depend on.
    pub const LAYERS: [Layer; 3] = [Compute, Network, Credentials];

    pub fn of(fingerprint: Fingerprint) -> Vec<Self> {
        let applies = |warning: &Self| match warning {
            Self::OpenNetwork => fingerprint.strength(Network) == Unenforced,
            Self::RawCredentials => fingerprint.strength(Credentials) < Software,
        };
        Self::ALL
            .into_iter()
            .filter(|warning| fingerprint.strength(Compute) >= Kernel && applies(warning))
            .collect()
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::OpenNetwork => {
                "Strong isolation (L1) with an open network (L4): whatever the workload can read, it can send away."
            }
            Self::RawCredentials => {
                "Strong isolation (L1) with raw credentials inside (L5): the workload can use them or leak them."
            }
        }
    }
}
