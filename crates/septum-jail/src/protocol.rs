//! What the supervisor and init say to each other. Each order but `Prepare` and `Shepherd` gets one reply.

use serde::{Deserialize, Serialize};

use crate::{Alteration, Error, Plan, Step};

pub(crate) type Reply = Result<(), Error>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// The first order: steps that come before the plan's.
    Prepare(Vec<Step>),
    /// With: the first shepherd's channel, a cgroup v2 directory or nothing, one mount per
    /// [`crate::Mount::Adopted`], then the `tasks` files of v1 cgroups. Replies with the box's
    /// root, its `/proc`, its mount namespace and a UDP socket, just before init enters that root.
    /// Should that fail, the next order gets the cause.
    Build(Plan),
    /// With: the new shepherd's channel, and a network namespace or nothing.
    Shepherd,
    /// Replies with a further network namespace.
    NewNetwork,
    /// With: a network namespace or nothing. Replies with a socket in it.
    Socket {
        family: u16,
        kind: u32,
    },
    Alter(Vec<Alteration>),
    Freeze,
    Thaw,
    Ping,
    /// Kills every process. Init replies when they are gone, and exits.
    Finish,
}
