//! The shape of a policy. One layer and the merged result are the same type.
//!
//! Fields stored under a name that starts with `$` come about by merging; no file may set them.

use std::{collections::BTreeMap, fmt, net::IpAddr, num::NonZeroU64, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::request::digest_of;
use crate::{
    BodyRule, CommandRule, Cpus, EnvName, HostName, NetRule, PathSet, Scope, Secret, Size, Span,
    Tool,
};

/// Declares tables in which every key is optional and an unknown key is an error.
macro_rules! sections {
    ($($section:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        $section
    )*};
}

sections! {
    /// What a run may do. The default is the built-in policy: the project, and nothing else.
    pub struct Policy {
        #[serde(rename = "version")]
        pub format: Format,
        pub run: Run,
        pub files: Files,
        pub network: Network,
        pub env: Env,
        /// By the name of the variable that holds the stand-in.
        pub secrets: BTreeMap<EnvName, Secret>,
        /// Read these through [`Policy::limits_over`].
        pub limits: Limits,
        /// Limits from an untrusted file, which may lower a default and never raise it.
        #[serde(rename = "$ceilings")]
        pub ceilings: Limits,
        pub commands: Commands,
        pub changes: Changes,
        pub rules: Rules,
        pub tools: BTreeMap<String, Tool>,
        pub mcp: Mcp,
        pub plan: Vec<Step>,
        pub audit: Audit,
        pub state: State,
        pub agent: Agent,
    }

    pub struct Run {
        pub name: Option<String>,
        pub actor: Option<String>,
        pub tenant: Option<String>,
        pub trace_id: Option<String>,
        pub mode: Option<Mode>,
        pub record: bool,
        /// How long a question waits for a person.
        pub ask_timeout: Option<Span>,
    }

    /// In a loaded policy, paths here and elsewhere are absolute but not canonical.
    pub struct Files {
        pub read: Vec<PathBuf>,
        pub write: Vec<PathBuf>,
        pub hide: PathSet,
    }

    pub struct Network {
        pub allow: Vec<NetRule>,
        /// Allowed each time that a person agrees.
        pub ask: Vec<NetRule>,
        /// `ask` rules from an untrusted file: they question what is allowed, and open nothing.
        #[serde(rename = "$confirm")]
        pub confirm: Vec<NetRule>,
        pub deny: Vec<NetRule>,
        pub body: BTreeMap<String, BodyRule>,
        pub resolve: BTreeMap<HostName, IpAddr>,
        pub publish: Vec<u16>,
        /// Unix sockets of the host that the box may reach.
        pub sockets: Vec<PathBuf>,
    }

    pub struct Env {
        pub pass: Vec<EnvName>,
        pub set: BTreeMap<EnvName, String>,
    }

    #[derive(Copy)]
    pub struct Limits {
        pub memory: Option<Size>,
        pub cpus: Option<Cpus>,
        pub pids: Option<NonZeroU64>,
        pub open_files: Option<NonZeroU64>,
        pub disk: Option<Size>,
        pub timeout: Option<Span>,
    }

    pub struct Commands {
        /// If given, no other command may start.
        pub allow: Option<Vec<CommandRule>>,
        /// The allow list of an untrusted file, which a command has to be on as well.
        #[serde(rename = "$within")]
        pub within: Option<Vec<CommandRule>>,
        pub ask: Vec<CommandRule>,
        pub deny: Vec<CommandRule>,
        /// For each program that a rule names, the file that `PATH` really leads to.
        #[serde(rename = "$programs")]
        pub programs: BTreeMap<String, String>,
    }

    pub struct Changes {
        pub only: Option<Scope>,
        pub max_files: Option<u64>,
        /// Added plus removed.
        pub max_lines: Option<u64>,
        pub protect: PathSet,
    }

    pub struct Rules {
        pub rego: Vec<PathBuf>,
        /// The `rego` files once loaded, one program for each layer.
        #[serde(rename = "$programs")]
        pub programs: Vec<RegoProgram>,
    }

    /// Files that are evaluated together. Layers stay apart, since a file could otherwise define
    /// a rule on which another layer's `deny` depends.
    pub struct RegoProgram {
        /// Each file's text, by its name.
        pub files: BTreeMap<String, String>,
    }

    pub struct Mcp {
        /// See [`Mcp::offers`].
        pub tools: Option<Vec<String>>,
    }

    /// One `[[plan]]` entry. Its scope and budgets hold in addition to those of `[changes]`.
    pub struct Step {
        pub goal: String,
        pub only: Option<Scope>,
        pub max_files: Option<u64>,
        pub max_lines: Option<u64>,
        pub check: Option<Tool>,
    }

    pub struct Audit {
        /// `syslog`, or an HTTP URL.
        pub witness: Option<String>,
    }

    /// Paths relative to the box's home that outlast the run, in Septum's own directory.
    pub struct State {
        /// Kept for each project.
        pub keep: Vec<PathBuf>,
        /// Text files shared by all projects: an agent's login.
        pub shared: Vec<PathBuf>,
    }

    pub struct Agent {
        /// A profile's name or `none`, where the command's name should not choose.
        pub profile: Option<String>,
        /// Put before the command's own arguments.
        pub args: Option<Vec<String>>,
        /// Whether the agent may read the person's package registries. It may, unless told.
        pub registries: Option<bool>,
        /// Markdown files in the host's home, or directories of them, to copy into the box's.
        pub instructions: Vec<PathBuf>,
        /// JSON or TOML files to make in the box's home.
        pub settings: BTreeMap<PathBuf, Settings>,
    }

    pub struct Settings {
        /// The keys to take from the host's file of that name; `a/b` is `b` in table `a`.
        pub carry: Vec<String>,
        pub set: serde_json::Map<String, serde_json::Value>,
    }
}

/// What becomes of a run's changes, from the least to the most guarded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Live,
    #[default]
    Staged,
    Hold,
    Discard,
}

/// The `version` key, of which there is one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Format;

impl Policy {
    /// A digest of the whole policy, Rego included: the `policy_version` of audit records.
    pub fn version(&self) -> String {
        digest_of(self)
    }

    /// Whether a rule depends on which program an exec really loaded.
    pub fn judges_commands(&self) -> bool {
        !self.commands.is_empty() || !self.rules.programs.is_empty()
    }

    /// The tools that are offered, as a list for `mcp.tools`.
    pub(crate) fn offered_tools(&self) -> Vec<String> {
        const BUILT_IN: &str = "read_file write_file edit_file delete_file list_files search \
            run_test run_linter git_diff git_commit history request_access finish_step";
        let built_in = || BUILT_IN.split(' ');
        let own = self.tools.keys().map(String::as_str);
        let all = built_in().chain(own.filter(|name| built_in().all(|other| other != *name)));
        let by_default = || all.filter(|name| self.mcp.offers(name)).map(str::to_owned).collect();
        self.mcp.tools.clone().unwrap_or_else(by_default)
    }

    /// The limits in force, given the host's defaults.
    pub fn limits_over(&self, defaults: Limits) -> Limits {
        macro_rules! each {
            ($($key:ident),*) => {
                Limits { $($key: lower(self.limits.$key.or(defaults.$key), self.ceilings.$key)),* }
            };
        }
        each!(memory, cpus, pids, open_files, disk, timeout)
    }
}

impl Commands {
    /// Whether there is no rule.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Mcp {
    /// Whether the tool is on the list. With no list, all but `run_command` are.
    pub fn offers(&self, tool: &str) -> bool {
        self.tools.as_ref().map_or(tool != "run_command", |list| list.iter().any(|t| t == tool))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl TryFrom<i64> for Format {
    type Error = String;

    fn try_from(version: i64) -> Result<Self, String> {
        match version {
            1 => Ok(Self),
            _ => Err(format!("this Septum reads policies of version 1, not {version}")),
        }
    }
}

impl From<Format> for i64 {
    fn from(_: Format) -> Self {
        1
    }
}

/// The stricter of two limits, where none means unlimited.
pub(crate) fn lower<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(if b < a { b } else { a }),
        (a, b) => a.or(b),
    }
}
