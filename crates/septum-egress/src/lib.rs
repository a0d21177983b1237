//! The only way out of a box: DNS answers, a transparent proxy, TLS and secret injection.
//!
//! A box has no route. Its resolver gets made-up addresses for the names that policy knows, and
//! each `connect` to such an address is steered to a listener of the supervisor, which asks an
//! [`Authorize`](septum_policy::Authorize) before it dials. One [`Egress`] serves a run;
//! [`Egress::attach`] puts it to work on one network namespace.

mod address;
mod attached;
mod burst;
mod connection;
mod dial;
mod dns;
mod doors;
mod egress;
mod error;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod http;
mod intercept;
mod listeners;
mod misses;
mod opening;
mod pace;
mod relay;
mod secrets;
mod subject;
pub mod tape;
#[cfg(test)]
mod tests;
mod tls;
mod watch;

pub use attached::{Attached, BoxSockets};
pub use dial::{Dialler, SystemDialler, close_to_boxes};
pub use dns::RESOLVER;
pub use egress::{Egress, Furnishings, Settings};
pub use error::Error;
pub use intercept::Answer;
