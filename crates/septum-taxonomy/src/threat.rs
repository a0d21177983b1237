//! The seven threats, and the rules that rate a fingerprint against them.

use std::fmt;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::Layer::{Audit, Compute, Credentials, Filesystem, Governance, Network, Resources};
use crate::{Fingerprint, Layer, Strength};

/// One threat. Displays as `T1` to `T7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threat {
    Exfiltration,
    SupplyChain,
    Destruction,
    LateralMovement,
    Persistence,
    Escalation,
    DenialOfService,
}

/// Whether none, some or all of a threat's layers reach strength 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rating {
    None,
    Partial,
    Full,
}

/// The rating of every threat. Serialises with the keys `T1` to `T7`, `T3_local` and `T3_remote`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage {
    ratings: [Rating; 7],
    /// The half of T3 that concerns this machine.
    pub local: Rating,
    /// The half of T3 that concerns remote resources.
    pub remote: Rating,
}

impl Threat {
    pub const ALL: [Self; 7] = [
        Self::Exfiltration,
        Self::SupplyChain,
        Self::Destruction,
        Self::LateralMovement,
        Self::Persistence,
        Self::Escalation,
        Self::DenialOfService,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Exfiltration => "Exfiltration",
            Self::SupplyChain => "Supply chain",
            Self::Destruction => "Destruction",
            Self::LateralMovement => "Lateral movement",
            Self::Persistence => "Persistence",
            Self::Escalation => "Escalation",
            Self::DenialOfService => "Denial of service",
        }
    }

    /// The layers that its rating depends on. Those of T3 are the local two, then the remote two.
    pub fn layers(self) -> &'static [Layer] {
        match self {
            Self::Exfiltration => &[Filesystem, Network, Credentials],
            Self::SupplyChain => &[Filesystem, Network, Audit],
            Self::Destruction => &[Compute, Filesystem, Network, Governance],
            Self::LateralMovement => &[Compute, Network],
            Self::Persistence => &[Compute, Filesystem, Governance],
            Self::Escalation | Self::DenialOfService => &[Compute, Resources],
        }
    }
}

impl Rating {
    pub const ALL: [Self; 3] = [Self::None, Self::Partial, Self::Full];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Partial => "partial",
            Self::Full => "full",
        }
    }

    pub fn symbol(self) -> char {
        match self {
            Self::None => '○',
            Self::Partial => '◐',
            Self::Full => '●',
        }
    }
}

impl Fingerprint {
    /// The ratings of a sandbox that is not declared ephemeral.
    pub fn coverage(self) -> Coverage {
        Coverage::new(self, false)
    }
}

impl Coverage {
    /// Rates `fingerprint`. A sandbox declared `ephemeral` covers T5 once its L1 is 4.
    pub fn new(fingerprint: Fingerprint, ephemeral: bool) -> Self {
        let rate = |layers: &[Layer]| match layers
            .iter()
            .filter(|&&layer| fingerprint.strength(layer) >= Strength::Software)
            .count()
        {
            0 => Rating::None,
            enforced if enforced == layers.len() => Rating::Full,
            _ => Rating::Partial,
        };
        let (local, remote) = Threat::Destruction.layers().split_at(2);
        let (local, remote) = (rate(local), rate(remote));
        let compute = fingerprint.strength(Compute);
        let ratings = Threat::ALL.map(|threat| match threat {
            Threat::Destruction => local.min(remote),
            Threat::Persistence if ephemeral && compute == Strength::Structural => Rating::Full,
            Threat::Escalation if compute < Strength::Kernel => {
                rate(threat.layers()).min(Rating::Partial)
            }
            _ => rate(threat.layers()),
        });
        Self { ratings, local, remote }
    }

    pub fn of(&self, threat: Threat) -> Rating {
        self.ratings[threat as usize]
    }

    /// The threats that are not rated `full`.
    pub fn uncovered(&self) -> Vec<Threat> {
        Threat::ALL.into_iter().filter(|&threat| self.of(threat) < Rating::Full).collect()
    }

    /// The rating as a symbol; T3 shows both halves, as in `L●/R◐`.
    pub fn symbol(&self, threat: Threat) -> String {
        match threat {
            Threat::Destruction => format!("L{}/R{}", self.local.symbol(), self.remote.symbol()),
            _ => self.of(threat).symbol().into(),
        }
    }

    /// The rating in words: `● full`, or for T3 `● full L+R` and `◐ partial L●/R◐`.
    pub fn describe(&self, threat: Threat) -> String {
        let rating = self.of(threat);
        let halves = match (threat, rating) {
            (Threat::Destruction, Rating::Full) => " L+R".into(),
            (Threat::Destruction, _) => format!(" {}", self.symbol(threat)),
            _ => String::new(),
        };
        format!("{} {}{halves}", rating.symbol(), rating.name())
    }
}

impl fmt::Display for Threat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "T{}", *self as u8 + 1)
    }
}

impl Serialize for Threat {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Coverage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(9))?;
        for threat in Threat::ALL {
            map.serialize_entry(&threat, self.of(threat).name())?;
        }
        map.serialize_entry("T3_local", self.local.name())?;
        map.serialize_entry("T3_remote", self.remote.name())?;
        map.end()
    }
}
