use std::fmt;
use std::path::PathBuf;

use septum_policy::text::escape;

use super::Reader;
use crate::error::shown;

/// Why one change is held while the others are applied. It displays as a reason for a person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    Setting(Reader),
    Hook,
    /// The key that is not known to be harmless.
    GitKey(String),
    GitPointer,
    RebaseCommand,
    BareRepository,
    /// The registration of a worktree that the box cannot see, and so may take for abandoned.
    WorktreeInUse,
    /// What leads to the path: a protected link, or a file of git settings.
    Target(PathBuf),
    StandIns,
    Hidden,
    Unreadable,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(reader) => write!(f, "{reader} acts on this file without asking"),
            Self::Hook => f.write_str("git runs this hook without asking"),
            Self::GitKey(key) => write!(
                f,
                "changes the git setting {}, which is not known to be harmless",
                escape(key)
            ),
            Self::GitPointer => f.write_str("points git at another directory or repository"),
            Self::RebaseCommand => {
                f.write_str("git runs a command from this file when the rebase continues")
            }
            Self::BareRepository => {
                f.write_str("makes a directory a git repository, whose settings git would obey")
            }
            Self::WorktreeInUse => f.write_str("cuts off a git worktree that still exists"),
            Self::Target(source) => write!(f, "{} is protected, and points at this", shown(source)),
            Self::StandIns => f.write_str(
                "this file was shown with stand-ins; applying puts the real values back",
            ),
            Self::Hidden => f.write_str("a hidden file is at this path"),
            Self::Unreadable => f.write_str("this may be a protected file, and it cannot be read"),
        }
    }
}
