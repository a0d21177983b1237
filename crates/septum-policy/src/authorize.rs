//! The door through which the gate, the proxy and the tools ask.

use crate::{HostName, Request};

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

    /// How a connection would have to be handled now. Records nothing and runs no Rego.
    fn reach(&self, host: &HostName, port: u16) -> Reach;

    /// Records a denial that the caller arrived at by itself, and hands it back.
    fn refuse(&self, request: &Request, denied: Denied) -> Denied;

    /// Records that an allowed request came to nothing.
    fn note_failure(&self, failure: Failure);
}

/// Why a host gave no answer.
#[derive(Clone, Debug)]
pub struct Failure {
    /// `host:port`.
    pub resource: String,
    pub cause: String,
    /// What a program on the host said about it. For the person alone: neither box nor log gets it.
    pub aside: Option<String>,
}

/// What the leases and rules in force make of one host and port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// No live lease covers it.
    Closed,
    /// One [`Request::connect`] settles the whole connection.
    Whole,
    /// A rule looks at HTTP: each request has to be a [`Request::fetch`].
    Inspect,
}

/// Evidence that a request was allowed and recorded.
#[derive(Clone, Debug)]
pub struct Allowed {
    lease: String,
    exact: bool,
}

impl Allowed {
    /// For implementers of [`Authorize`], once the record is written.
    pub fn recorded(lease: impl Into<String>) -> Self {
        Self { lease: lease.into(), exact: false }
    }

    /// Sets what [`Self::exact`] returns.
    pub fn with_exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// Whether the lease names the very host, not a wildcard over it.
    pub fn exact(&self) -> bool {
        self.exact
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
    /// The line of TOML, with dotted keys, that would allow the request, where one exists.
    pub remedy: Option<String>,
    /// A person could have allowed it.
    pub ask: bool,
}

impl Denied {
    /// A refusal that no line of policy and no person would lift.
    pub fn because(rule: impl Into<String>) -> Self {
        Self { rule: rule.into(), remedy: None, ask: false }
    }
}

/// The three answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}
