#![allow(clippy::unwrap_used)]

mod cards;
mod checklist;
mod fingerprints;
mod rules;
