//! The messages on a control connection. Each call gets one reply, until an `Exec` turns the
//! connection over to that command.

use std::ffi::OsString;
use std::time::Duration;

use septum_jail::channel::Channel;
use septum_jail::{JobOrder, Source};
use septum_policy::NetRule;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::authority::{Answer, AuthorityCall, AuthorityReply};
use crate::{Ending, StepReport, Usage};

/// A command to run in the box.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<OsString>,
    /// The project's root where it is left out.
    pub cwd: Option<Source>,
    /// On top of the run's environment.
    pub env: Vec<(OsString, OsString)>,
    pub network: Network,
    /// After this, the command and all that it started are killed. The run goes on.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Network {
    /// The run's grants, and its loopback.
    #[default]
    Shared,
    /// A network namespace of its own, with these grants; with `inherit`, the run's as well.
    Own { rules: Vec<NetRule>, inherit: bool },
}

/// What becomes of a command.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Stopped {
        signal: i32,
    },
    /// What the person is to be asked now, if anything. Only a terminal gets these.
    Prompt(Option<Prompt>),
    Exited(Exit),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    /// The command's own; 128 plus a signal; 124 timed out; 126 denied; 127 not found.
    pub status: u8,
    /// Why, where the status is not the command's own. Escaped.
    pub remark: Option<String>,
}

/// A question for the person. Its text is escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Prompt {
    Approval { id: String, request: String, rule: String },
    Takeover { reason: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call {
    /// With the slots of [`septum_jail::Stdio`].
    Exec {
        launch: Launch,
        umask: u32,
        foreground: bool,
    },
    /// Replies with the master side.
    OpenPty,
    Authority(AuthorityCall),
    Pause,
    Resume,
    Usage,
    FinishStep,
    Stop,
    /// From here on, only on a command's connection.
    Job(JobOrder),
    Answer {
        id: String,
        answer: Answer,
    },
    Takeover {
        resume: bool,
    },
    /// With the streams that background processes may still write to, which are read and dropped.
    Drain,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Failed(String),
    Authority(AuthorityReply),
    Usage(Usage),
    Step(Box<StepReport>),
    Ended(Box<Ending>),
    Event(Event),
}

pub(crate) type ToSupervisor = Channel<Json<Call>, Json<Reply>>;
pub(crate) type ToClient = Channel<Json<Reply>, Json<Call>>;

/// Travels as JSON text, since the two ends may be different releases.
#[derive(Debug)]
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        serde_json::from_str(&text).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Launch {
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// One of the policy's tools or checks, which has no network but its own.
    pub fn tool(tool: &septum_policy::Tool) -> Self {
        let network = Network::Own { rules: tool.network.clone(), inherit: false };
        Self { network, timeout: tool.timeout.map(|span| span.0), ..Self::new(&tool.argv) }
    }
}
