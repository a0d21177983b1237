//! A sandbox's strength at each layer, and how two sandboxes stack.

use std::fmt;
use std::ops::Index;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Layer, Strength};

/// The strength of each layer, L1 first. `None` is a dash: the layer is out of scope.
///
/// Displays and serialises in the compact form, `4/4/4/0/2/-/2`; parses from either form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint(pub [Option<Strength>; 7]);

/// A layer that is weaker than required.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Shortfall {
    pub layer: Layer,
    pub has: Option<Strength>,
    pub needs: Strength,
}

impl Fingerprint {
    /// The layer's strength, with a dash counted as 0.
    pub fn strength(self, layer: Layer) -> Strength {
        self[layer].unwrap_or(Strength::Unenforced)
    }

    /// Both sandboxes stacked: the stronger at each layer. Only two dashes give a dash.
    #[must_use]
    pub fn compose(self, other: Self) -> Self {
        Self(Layer::ALL.map(|layer| self[layer].max(other[layer])))
    }

    /// The layers that are below `required`, in which a dash or a 0 asks for nothing.
    pub fn shortfalls(self, required: Self) -> Vec<Shortfall> {
        let short =
            Layer::ALL.into_iter().filter(|&layer| self.strength(layer) < required.strength(layer));
        short
            .map(|layer| Shortfall { layer, has: self[layer], needs: required.strength(layer) })
            .collect()
    }

    /// The form that names its layers, `L1:4/L2:4/L3:4/L4:0/L5:2/L6:-/L7:2`.
    pub fn full(self) -> String {
        Layer::ALL.map(|layer| format!("{layer}:{}", figure(self[layer]))).join("/")
    }
}

pub(crate) fn figure(strength: Option<Strength>) -> char {
    strength.map_or('-', |strength| char::from(b'0' + strength as u8))
}

impl Index<Layer> for Fingerprint {
    type Output = Option<Strength>;

    fn index(&self, layer: Layer) -> &Self::Output {
        &self.0[layer as usize]
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.map(|strength| figure(strength).to_string()).join("/"))
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} is {}, needs {}",
            self.layer,
            self.layer.name(),
            figure(self.has),
            self.needs
        )
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
