//! The Agent Sandbox Taxonomy: seven layers of defence, seven threats, and the rules between them.
//!
//! The taxonomy and its published scores are the work of its contributors; see [`CREDIT`].
//! This crate is pure: it reads no file and measures nothing.
//!
//! ```
//! use septum_taxonomy::{Fingerprint, Rating, Threat};
//!
//! let platform: Fingerprint = "4/4/4/2/1/-/1".parse()?;
//! let sidecar: Fingerprint = "2/0/2/2/2/2/2".parse()?;
//! let stack = platform.compose(sidecar);
//! assert_eq!(stack.to_string(), "4/4/4/2/2/2/2");
//! assert_eq!(stack.coverage().of(Threat::Exfiltration), Rating::Full);
//! # Ok::<(), septum_taxonomy::ParseError>(())
//! ```

mod card;
mod catalog;
mod checklist;
mod fingerprint;
mod layer;
mod mechanism;
mod parse;
mod pattern;
mod portability;
pub mod report;
mod threat;
mod yaml;

pub use card::{Card, Cell};
pub use catalog::{CREDIT, NameError, find, published};
pub use checklist::{
    Answers, Candidate, Credentials, Recommendation, Requirement, Trail, recommend,
};
pub use fingerprint::{Fingerprint, Shortfall};
pub use layer::{Granularity, Layer, Strength};
pub use mechanism::{Mechanism, mechanisms};
pub use parse::ParseError;
pub use pattern::{Pattern, Warning};
pub use portability::{Tag, UnknownTag};
pub use threat::{Coverage, Rating, Threat};
pub use yaml::{CardError, read_cards, write_cards};
