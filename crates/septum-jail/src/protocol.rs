//! What the supervisor and init say to each other. Each order but `Spawn` gets one reply.

use serde::{Deserialize, Serialize};

use crate::{Alteration, Command, Error, Plan};

pub(crate) type Reply = Result<(), Error>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// With: a cgroup v2 directory or nothing, one mount per [`crate::Mount::Adopted`], then the
    /// `tasks` files of v1 cgroups. Replies with the box's root and its `/proc`.
    Build(Plan),
    /// With: the job's channel, a network namespace or nothing, then [`crate::Stdio`]'s slots.
    Spawn(Command),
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
    /// Kills every process. Init replies when they are gone, and exits.
    Finish,
}
