//! The door through which the gate, the proxy and the tools ask.

use crate::Request;

/// Decides requests for one subject, and records each answer before returning it.
pub trait Authorize: Send + Sync {
    /// Decides and records. Where the answer is "ask", this blocks until a person answers or the
    /// question expires.
    fn authorize(&self, request: &Request) -> Result<Allowed, Denied>;

    /// Decides and records many requests in one write, and never waits for a person: a request
    /// that needs one comes back as a [`Denied`] with `ask` set.
    fn authorize_all(&self, requests: &[Request]) -> Vec<Result<Allowed, Denied>>;

    /// What [`Self::authorize`] would answer now. Records nothing and uses up nothing.
    fn preview(&self, request: &Request) -> Verdict;

    /// Whether the lease behind an earlier answer is still neither revoked nor expired.
    fn still_allowed(&self, allowed: &Allowed) -> bool;
}

/// Evidence that a request was allowed and recorded.
#[derive(Clone, Debug)]
pub struct Allowed {
    lease: String,
}

impl Allowed {
    /// For implementers of [`Authorize`], once the record is written.
    pub fn recorded(lease: impl Into<String>) -> Self {
        Self { lease: lease.into() }
    }

    /// The id of the lease that granted the request.
    pub fn lease(&self) -> &str {
        &self.lease
    }
}

/// A refusal, with its rule and the way forward.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{rule}")]
pub struct Denied {
    /// The rule that refused, in words for a person.
    pub rule: String,
    /// The policy line or flag that would allow the request, where one exists.
    pub remedy: Option<String>,
    /// A person could have allowed it.
    pub ask: bool,
}

/// The three answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}
