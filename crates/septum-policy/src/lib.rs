//! What a run may do: the policy file, leases, rules and `decide`. Nothing here does I/O.

mod authorize;
mod request;

pub use authorize::{Allowed, Authorize, Denied, Verdict};
pub use request::{Capability, Details, Request};
