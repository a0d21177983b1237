//! What a recording consists of.
//!
//! The audit log is its journal: each [`Entry`] is a piece of evidence that one record names by
//! digest. So the log gives the order and the times, and its signatures cover the evidence.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

use septum_policy::Policy;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Network;

/// Version 1 has no packs, and lists a tree as its nodes alone.
pub const VERSION: u64 = 2;

/// The `outcome` of an audit record that names an entry.
pub const RECORDED: &str = "recorded";

/// SHA-256, in hexadecimal.
pub type Digest = String;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Start(Box<Start>),
    /// The run serves MCP: its own tools, or those of the server that it wraps.
    Server {
        wrap: Option<Vec<String>>,
    },
    Begin {
        step: usize,
        action: Action,
    },
    End {
        step: usize,
        result: StepResult,
    },
    Http(Exchange),
    /// What differs from the starting trees, by path.
    Finish {
        changes: Vec<Change>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Start {
    pub policy: Policy,
    pub cwd: Option<Word>,
    /// Its real path, and the one that the person uses.
    pub home: [Word; 2],
    /// The host's `PATH`, which decides what toolchains the box shows.
    pub search_path: Option<Word>,
    pub env: Vec<(Word, Word)>,
    pub stand_ins: BTreeMap<String, String>,
    /// Where the box has each tree, and its list of [`Part`]s. The first is the project.
    pub trees: Vec<(Word, Digest)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Command(Command),
    Call { tool: String, arguments: Map<String, Value> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<Word>,
    pub cwd: Option<Word>,
    pub env: Vec<(Word, Word)>,
    pub network: Network,
    pub umask: u32,
    pub streams: [Wire; 3],
    pub terminal: Option<Screen>,
}

/// What a standard stream was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    Null,
    Pipe,
    Terminal,
    /// `2>&1`.
    WithOutput,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Screen {
    pub rows: u16,
    pub columns: u16,
    /// The input, output and local modes.
    pub modes: [u32; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepResult {
    /// A command's exit status; for a call, 1 if it failed.
    pub status: u8,
    /// It was ended from outside, so how far it got is chance.
    pub cut_short: bool,
    pub outputs: BTreeMap<String, Digest>,
    /// A track of [`Input`].
    pub input: Option<Digest>,
}

/// Something that reached a running command.
#[derive(Debug, Serialize, Deserialize)]
pub struct Input {
    /// Since the command began.
    pub at: Duration,
    /// How much the command had printed by then.
    pub after: u64,
    pub what: Stimulus,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Stimulus {
    Piped(Vec<u8>),
    Closed,
    Typed(Vec<u8>),
    Signal { signal: i32, group: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    /// In the order in which the requests were made.
    pub number: usize,
    pub method: String,
    pub url: String,
    pub body: Digest,
    /// The request's head, then each event.
    pub track: Digest,
}

/// Neighbouring entries of a tree, in the order of a walk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    /// The contents of its small files, one after another.
    pub pack: Option<Digest>,
    pub nodes: Vec<Node>,
}

/// One entry of a tree.
#[derive(Debug, Serialize, Deserialize)]
pub struct Node {
    pub path: Word,
    pub content: Content,
    pub mode: u32,
    pub mtime: (i64, i64),
    /// The length of a file that is in its part's pack. Any other is a piece of its own.
    pub packed: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Directory,
    File(Digest),
    Link(Word),
    Fifo,
    /// A file that the workload may not read.
    Unreadable,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    /// Relative inside the project, else absolute.
    pub path: Word,
    /// With its mode; `None` if it was deleted. Only small files are kept as evidence.
    pub now: Option<(Content, u32)>,
    /// Git ignores it.
    pub ignored: bool,
    #[serde(default)]
    pub origin: Origin,
}

/// Where a change was made. A box sees what is edited on the host, in files that it has not written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Box,
    Host,
    /// On the host, that may have been the gate at the end of a step.
    Both,
}

/// A path or an argument: text, where it is UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Word {
    Text(String),
    Bytes(Vec<u8>),
}

impl Word {
    pub fn new(word: impl AsRef<OsStr>) -> Self {
        let word = word.as_ref();
        word.to_str().map_or_else(|| Self::Bytes(word.as_bytes().into()), |t| Self::Text(t.into()))
    }

    pub fn pairs<'a>(env: impl Iterator<Item = (&'a OsString, &'a OsString)>) -> Vec<(Self, Self)> {
        env.map(|(name, value)| (Self::new(name), Self::new(value))).collect()
    }

    pub fn os(&self) -> OsString {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => OsString::from_vec(bytes.clone()),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.os().into()
    }

    pub fn lossy(&self) -> String {
        self.os().to_string_lossy().into_owned()
    }
}

impl Entry {
    /// What the audit record calls it.
    pub fn title(&self) -> String {
        match self {
            Self::Start(_) => "the starting tree".into(),
            Self::Server { .. } => "the tool server".into(),
            Self::Begin { step, .. } => format!("step {step}"),
            Self::End { step, .. } => format!("the result of step {step}"),
            Self::Http(exchange) => format!("HTTP exchange {}", exchange.number + 1),
            Self::Finish { .. } => "the changes".into(),
        }
    }
}

impl Action {
    /// One line of unescaped text.
    pub fn summary(&self) -> String {
        match self {
            Self::Command(command) => septum_audit::command_line(
                &command.argv.iter().map(Word::lossy).collect::<Vec<_>>(),
            ),
            Self::Call { tool, arguments } => format!("{tool} {}", Value::from(arguments.clone())),
        }
    }
}
