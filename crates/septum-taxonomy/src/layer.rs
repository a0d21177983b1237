//! The seven layers and the two scales on which each is scored.

use std::fmt;

use serde::{Serialize, Serializer};

/// One layer of defence. Displays as `L1` to `L7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Compute,
    Resources,
    Filesystem,
    Network,
    Credentials,
    Governance,
    Audit,
}

/// How hard a layer is to get around. Displays as `0` to `4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Unenforced,
    Cooperative,
    Software,
    Kernel,
    Structural,
}

/// How finely a layer can be configured. Displays as `0` to `3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Granularity {
    Fixed,
    Switch,
    Lists,
    Rules,
}

impl Layer {
    pub const ALL: [Self; 7] = [
        Self::Compute,
        Self::Resources,
        Self::Filesystem,
        Self::Network,
        Self::Credentials,
        Self::Governance,
        Self::Audit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Compute => "Compute",
            Self::Resources => "Resources",
            Self::Filesystem => "Filesystem",
            Self::Network => "Network",
            Self::Credentials => "Credentials",
            Self::Governance => "Governance",
            Self::Audit => "Audit",
        }
    }
}

impl Strength {
    /// Weakest first, so that a figure is its own index.
    pub const ALL: [Self; 5] =
        [Self::Unenforced, Self::Cooperative, Self::Software, Self::Kernel, Self::Structural];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unenforced => "none",
            Self::Cooperative => "cooperative",
            Self::Software => "software",
            Self::Kernel => "kernel",
            Self::Structural => "structural",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Unenforced => "nothing is enforced",
            Self::Cooperative => "the workload can ignore it, or there is an escape hatch",
            Self::Software => "enforced by other software, and changeable from outside",
            Self::Kernel => "enforced by the kernel, irreversibly",
            Self::Structural => "the thing is not there to attack",
        }
    }
}

impl Granularity {
    /// Coarsest first, so that a figure is its own index.
    pub const ALL: [Self; 4] = [Self::Fixed, Self::Switch, Self::Lists, Self::Rules];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "none",
            Self::Switch => "on or off",
            Self::Lists => "lists",
            Self::Rules => "rules",
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", *self as u8 + 1)
    }
}

impl fmt::Display for Strength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (*self as u8).fmt(f)
    }
}

impl fmt::Display for Granularity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (*self as u8).fmt(f)
    }
}

impl Serialize for Layer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Strength {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*self as u8)
    }
}

impl Serialize for Granularity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*self as u8)
    }
}
