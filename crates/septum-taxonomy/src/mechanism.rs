//! What the common mechanisms score.

use serde::Serialize;

use crate::Layer;

/// One way to build a layer. Where the taxonomy gives a range, the figure is written `2-3`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mechanism {
    pub layer: Layer,
    pub strength: &'static str,
    pub granularity: &'static str,
    pub name: &'static str,
}

/// Every mechanism that the taxonomy lists, by layer and weakest first.
pub fn mechanisms() -> Vec<Mechanism> {
    let mechanism = |row: &'static str| {
        let [layer, strength, granularity, name] = row.splitn(4, ' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Mechanism { layer: crate::parse::layer(layer)?, strength, granularity, name })
    };
    let rows = include_str!("../data/mechanisms.txt").lines();
    rows.map(|row| mechanism(row).expect("the built-in table is well formed")).collect()
}
