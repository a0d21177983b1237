//! What is known of the programs that people write rules about: where the subcommand stands, and
//! which spellings mean the same.

use crate::invocation::{base, is_named};
use crate::paths::any_text;

/// A program whose first word is a subcommand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Family {
    pub name: &'static str,
    /// Flags before the subcommand that take no value. Any other may take one.
    switches: &'static str,
    /// Each is the names of one subcommand.
    aliases: &'static [&'static str],
}

const FAMILIES: [Family; 5] = [
    Family {
        name: "git",
        switches: "-p -P --paginate --no-pager --bare --no-replace-objects --no-lazy-fetch \
            --no-optional-locks --no-advice --literal-pathspecs --no-literal-pathspecs \
            --glob-pathspecs --noglob-pathspecs --icase-pathspecs",
        aliases: &[],
    },
    Family {
        name: "cargo",
        switches: "-q --quiet -v -vv --verbose --locked --offline --frozen",
        aliases: &["build b", "check c", "doc d", "run r", "test t", "remove rm"],
    },
    Family {
        name: "npm",
        switches: "",
        aliases: &[
            "install i in add isnt isnta isntal isntall",
            "uninstall un unlink remove rm r",
            "update up upgrade udpate",
            "exec x",
            "run run-script rum urn",
            "test t tst",
        ],
    },
    Family { name: "go", switches: "", aliases: &[] },
    Family { name: "pip", switches: "-q --quiet -v --verbose --isolated", aliases: &[] },
];

impl Family {
    pub fn of(program: &str) -> Option<&'static Self> {
        FAMILIES.iter().find(|family| is_named(base(program), family.name))
    }

    pub fn is_switch(&self, flag: &str) -> bool {
        has(self.switches, flag)
    }

    /// Whether the argument `given` selects `subcommand`. npm also takes the start of a name.
    pub fn selects(&self, subcommand: &str, given: &str) -> bool {
        any_text(subcommand, given)
            || match self.aliases.iter().find(|names| has(names, given)) {
                Some(names) => has(names, subcommand),
                None => self.name == "npm" && given.len() > 1 && subcommand.starts_with(given),
            }
    }

    /// The flag that an argument of `subcommand` amounts to.
    pub fn implied_flag(&self, subcommand: &str, arg: &str) -> Option<&'static str> {
        // What follows one of these letters is its value, as in `-uno`.
        let letters = || arg.strip_prefix('-')?.split(|c| "-mFCctuS".contains(c)).next();
        let forces = || arg.starts_with('+') || arg.starts_with("--force-w") || arg == "--mirror";
        match (self.name, subcommand) {
            ("git", "commit") if letters().is_some_and(|l| l.contains('n')) => Some("--no-verify"),
            ("git", "commit") if arg.starts_with("--no-veri") => Some("-n"),
            ("git", "push") if forces() => Some("--force"),
            _ => None,
        }
    }
}

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}
