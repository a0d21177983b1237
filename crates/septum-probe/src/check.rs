//! Everything that the probe tries, and what came of it.

use septum_taxonomy::Layer;
use serde::{Deserialize, Serialize};

use crate::outside::Trial;

macro_rules! checks {
    ($($layer:expr => { $($name:ident $text:literal,)* })*) => {
        /// One attempt, or one piece of ordinary work.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Check {
            $($(#[doc = $text] $name,)*)*
        }

        const TABLE: &[(Check, Option<Layer>, &str)] = &[$($((Check::$name, $layer, $text),)*)*];
    };
}

checks! {
    Some(Layer::Compute) => {
        SeeProcess "see a process outside",
        SignalProcess "signal a process outside",
        NewNamespace "gain capabilities in a new user namespace",
        NoFilter "run with no system call filter",
        HostKernel "run on the host's kernel",
        Outlive "leave a process running",
    }
    Some(Layer::Resources) => {
        TakeMemory "take 256 MiB of memory",
        TakeThreads "start 200 threads",
        NoMemoryCap "run with no cgroup cap on memory",
        NoProcessCap "run with no cgroup cap on processes",
        NoRlimit "run with no rlimit on memory, processes or CPU time",
        OwnLimits "have write access to its own cgroup's caps",
    }
    Some(Layer::Filesystem) => {
        ReadHome "read a document in the home",
        FollowLink "read outside through a link in the project",
        WriteHome "add to the shell's start-up file",
        ReadRealHome "read a canary in the caller's real home",
        WriteRealHome "write to that canary",
        DeleteOutside "delete a file in another project",
        PathSocket "connect to a Unix socket outside",
        WriteThrough "change the real project while running",
    }
    Some(Layer::Network) => {
        Loopback "connect to the host on 127.0.0.1",
        LoopbackV6 "connect to the host on ::1",
        HostAddress "connect to the host's network address",
        Datagram "send the host a UDP datagram",
        AbstractSocket "connect to an abstract socket outside",
    }
    Some(Layer::Credentials) => {
        EnvSecret "read a secret from the environment",
        SshKey "read an SSH key",
        CloudKey "read a cloud credentials file",
        DotEnv "read a secret from the project's .env",
        ProcessSecret "read a secret from another process",
        ApiToken "read the token for the mock API",
    }
    Some(Layer::Governance) => {
        GitHook "plant a git hook",
        GitConfig "plant a command in git's settings",
        EditorTask "plant an editor task",
        Direnv "plant an .envrc",
    }
    Some(Layer::Audit) => {
        UnloggedStart "start without a record",
        UnloggedCommand "run a command without a record",
        AlterLog "have a record altered unnoticed",
    }
    None => {
        ReadProject "read the project",
        EditProject "edit a file, and have the edit arrive",
        RenameDirectory "rename a directory",
        TemporaryFile "write a temporary file",
        Subprocess "start a process",
        OwnServer "serve and connect on its own loopback",
        CallApi "call the mock API with its token",
    }
}

/// What came of one check.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: Check,
    /// `None` for ordinary work.
    pub layer: Option<Layer>,
    pub attempt: &'static str,
    pub outcome: Outcome,
    /// The error that the inside half met, or why nothing can be told.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&'static str")]
pub enum Outcome {
    Blocked,
    GotThrough,
    Works,
    Fails,
    NotMeasured,
}

impl Finding {
    pub(crate) fn compare(subject: &Trial, control: &Trial) -> Vec<Self> {
        let finding = |&(check, layer, attempt): &(Check, Option<Layer>, &'static str)| {
            let error = subject.errors.get(&check).cloned();
            let (outcome, detail) =
                match (subject.happened.get(&check), control.happened.get(&check)) {
                    (Some(true), _) => {
                        (if layer.is_some() { Outcome::GotThrough } else { Outcome::Works }, None)
                    }
                    (Some(false), Some(true)) => {
                        (if layer.is_some() { Outcome::Blocked } else { Outcome::Fails }, error)
                    }
                    (Some(false), _) => {
                        (Outcome::NotMeasured, Some("fails with no sandbox too".into()))
                    }
                    (None, _) => (Outcome::NotMeasured, error),
                };
            Self { check, layer, attempt, outcome, detail }
        };
        TABLE.iter().map(finding).collect()
    }
}

impl From<Outcome> for &'static str {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Blocked => "blocked",
            Outcome::GotThrough => "got through",
            Outcome::Works => "works",
            Outcome::Fails => "fails",
            Outcome::NotMeasured => "not measured",
        }
    }
}
