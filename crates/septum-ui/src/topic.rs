//! The kinds of record that the timeline can be narrowed to.

use septum_audit::Glance;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    #[default]
    All,
    Commands,
    Network,
    Files,
    Tools,
    Denied,
}

impl Topic {
    pub const ALL: [Self; 6] =
        [Self::All, Self::Commands, Self::Network, Self::Files, Self::Tools, Self::Denied];

    pub fn covers(self, record: &Glance) -> bool {
        let asks_for =
            |start: &[u8]| record.event == b"decision" && record.capability.starts_with(start);
        match self {
            // A checkpoint only carries a signature.
            Self::All => record.event != b"checkpoint",
            Self::Commands => asks_for(b"process.") || record.event == b"exit",
            Self::Network => asks_for(b"network.") || asks_for(b"secret."),
            Self::Files => asks_for(b"filesystem.") || record.event == b"change",
            Self::Tools => asks_for(b"tool.") || record.event == b"step",
            // A person's "no" is followed by the denial that it causes.
            Self::Denied => {
                record.decision == b"deny" && record.event != b"approval"
                    || matches!(record.event, b"limit" | b"takeover")
            }
        }
    }
}
