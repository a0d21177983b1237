#![allow(clippy::unwrap_used)]

mod cards;
mod checklist;
mod fingerprints;
mod report;
mod rules;
