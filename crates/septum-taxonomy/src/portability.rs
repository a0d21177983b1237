//! What a sandbox runs on and what it needs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A portability tag: an operating system that is supported, or infrastructure that is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", try_from = "String")]
pub enum Tag {
    AnyOs,
    Linux,
    Mac,
    Windows,
    Cloud,
    Docker,
    K8s,
    Kvm,
    NoInfra,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a portability tag; use one of {tags}", tags = Tag::ALL.map(Tag::name).join(", "))]
pub struct UnknownTag(String);

impl Tag {
    pub const ALL: [Self; 9] = [
        Self::AnyOs,
        Self::Linux,
        Self::Mac,
        Self::Windows,
        Self::Cloud,
        Self::Docker,
        Self::K8s,
        Self::Kvm,
        Self::NoInfra,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::AnyOs => "any-os",
            Self::Linux => "linux",
            Self::Mac => "mac",
            Self::Windows => "windows",
            Self::Cloud => "cloud",
            Self::Docker => "docker",
            Self::K8s => "k8s",
            Self::Kvm => "kvm",
            Self::NoInfra => "no-infra",
        }
    }

    /// Whether a product tagged `tags` is usable by someone who has `available`.
    ///
    /// All of its infrastructure must be there. If both sides name operating systems, one must match.
    pub fn usable(tags: &[Self], available: &[Self]) -> bool {
        let systems = |tags: &[Self]| -> Vec<Self> {
            tags.iter()
                .copied()
                .filter(|tag| matches!(tag, Self::Linux | Self::Mac | Self::Windows))
                .collect()
        };
        let (supported, present) = (systems(tags), systems(available));
        let any_system = tags.contains(&Self::AnyOs) || supported.is_empty() || present.is_empty();
        // A managed service brings its own hypervisor or cluster.
        let needed: &[Self] = if tags.contains(&Self::Cloud) {
            &[Self::Cloud]
        } else {
            &[Self::Docker, Self::K8s, Self::Kvm]
        };
        (any_system || supported.iter().any(|system| present.contains(system)))
            && needed.iter().all(|tag| !tags.contains(tag) || available.contains(tag))
    }
}

impl FromStr for Tag {
    type Err = UnknownTag;

    fn from_str(text: &str) -> Result<Self, UnknownTag> {
        let lower = text.trim().to_lowercase();
        let name = match lower.strip_prefix("needs-").unwrap_or(&lower) {
            "cloud-managed" => "cloud",
            "macos" => "mac",
            "kubernetes" => "k8s",
            name => name,
        };
        Self::ALL.into_iter().find(|tag| tag.name() == name).ok_or_else(|| UnknownTag(text.into()))
    }
}

impl TryFrom<String> for Tag {
    type Error = UnknownTag;

    fn try_from(text: String) -> Result<Self, UnknownTag> {
        text.parse()
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
