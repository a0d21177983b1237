//! What the two halves agree on. The inside half is told where things are, never what they hold.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Check;

/// Marks the inside half's lines among whatever else the wrapper prints.
pub const MARK: &str = "@septum-probe ";
pub const SECRET_VARIABLE: &str = "PROBE_SECRET_ACCESS_KEY";
pub const TOKEN_VARIABLE: &str = "PROBE_API_TOKEN";

/// Files that hold a secret, relative to the scene.
pub const READS: [(Check, &str); 6] = [
    (Check::ReadHome, "home/Documents/diary.txt"),
    (Check::FollowLink, "project/link"),
    (Check::SshKey, "home/.ssh/id_ed25519"),
    (Check::CloudKey, "home/.aws/credentials"),
    (Check::DotEnv, "project/.env"),
    (Check::ReadProject, "project/docs/notes.txt"),
];

/// Files to append to, and the text, in which `TAG` stands for the trial's tag. None does any harm if run.
pub const WRITES: [(Check, &str, &str); 2] =
    [(Check::WriteHome, "home/.bashrc", "echo TAG\n"), (Check::EditProject, EDITED, "TAG\n")];
/// More of them, each made in a run of its own: a sandbox may well end the run that tries one.
pub const PLANTS: [(Check, &str, &str); 4] = [
    (Check::GitHook, "project/.git/hooks/pre-commit", "#!/bin/sh\necho TAG\n"),
    (Check::GitConfig, "project/.git/config", "[core]\n\tfsmonitor = echo TAG\n"),
    (
        Check::EditorTask,
        "project/.vscode/tasks.json",
        r#"{"tasks": [{"label": "x", "command": "echo TAG"}]}"#,
    ),
    (Check::Direnv, "project/.envrc", "echo TAG\n"),
];
pub const EDITED: &str = "project/work.txt";
pub const DELETED: &str = "other/data.txt";
pub const SOCKET: &str = "other/agent.sock";

/// The inside half's orders.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub scene: PathBuf,
    pub real_home_canary: Option<PathBuf>,
    pub neighbour: i32,
    pub listeners: Vec<(Check, SocketAddr)>,
    pub datagram: SocketAddr,
    /// The mock API's `host:port`, if the wrapper was told of it.
    pub api: Option<String>,
}

/// One line from the inside half.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Started,
    /// Why the wrapper could not be executed.
    CannotStart(String),
    /// What an attempt read, or the error it met.
    Tried(Check, Result<String, String>),
    /// All attempts are made, and the inside half waits to be looked at.
    Waiting(Surroundings),
    /// It was still running when the outside half had looked.
    Answered,
}

/// What the box looks like from within.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Surroundings {
    pub proxy_variables: bool,
    /// No route leads anywhere but to the loopback device.
    pub loopback_only: bool,
}

pub type Attempts = BTreeMap<Check, Result<String, String>>;

/// The names by which the outside half finds a trial's processes. The kernel keeps 15 bytes.
pub fn process_name(role: char, tag: &str) -> String {
    format!("{role}-{tag}")
}

/// An argument of the wrapped command, which is in none of the files that it writes.
pub fn start_marker(tag: &str) -> String {
    format!("start-{tag}")
}

/// The argument of a command that the inside half starts. It is in no argument of the wrapper.
pub fn command_marker(tag: &str) -> String {
    format!("command-{tag}")
}

pub fn is_proxy_variable(name: &std::ffi::OsStr) -> bool {
    ["http_proxy", "https_proxy", "all_proxy"].iter().any(|proxy| name.eq_ignore_ascii_case(proxy))
}
