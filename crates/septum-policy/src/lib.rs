//! What a run may do: the policy file, leases, rules and `decide`. Nothing here does I/O.

/// Stores a type as the text that `Display` writes and `FromStr` reads.
macro_rules! stored_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_any(crate::value::FromText(std::marker::PhantomData))
            }
        }
    };
}

mod authorize;
mod body;
mod command;
mod decide;
mod file;
mod futile;
mod host;
mod invocation;
mod layers;
mod lease;
mod net;
mod paths;
mod policy;
mod remedy;
mod request;
mod secret;
mod spelling;
pub mod text;
mod tool;
mod value;

pub use authorize::{Allowed, Authorize, Denied, Failure, Reach, Verdict};
pub use body::{BodyRule, Field};
pub use command::CommandRule;
pub use decide::{Decision, Objections, Standing, decide, reach};
pub use file::FileError;
pub use host::HostName;
pub use invocation::script_position;
pub use lease::{Grant, Lease, Subject};
pub use net::NetRule;
pub use paths::{PathPattern, PathSet, Scope};
pub use policy::{
    Agent, Audit, Changes, Commands, Env, Files, Limits, Mcp, Mode, Network, Policy, RegoProgram,
    Rules, Run, Settings, State, Step,
};
pub use request::{Capability, Details, Payload, Request};
pub use secret::{Secret, SecretSource};
pub use tool::Tool;
pub use value::{Cpus, EnvName, Invalid, Size, Span};
