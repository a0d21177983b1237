//! Which files of a commit also hold work that is not the session's.
//!
//! The stage's patch starts from the files as the session found them, and git's from the last
//! commit. So a line that only git's patch changes is someone else's.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use septum_policy::text::{decode, escape};

/// What the session has committed, and with it any other work in those files.
pub type Committed = Mutex<BTreeSet<PathBuf>>;

/// The lines that a patch changes, by the quoted name of their file.
pub struct Tally(HashMap<String, Section>);

#[derive(Default)]
struct Section {
    /// The file is added, deleted or renamed.
    is_whole: bool,
    /// How many times each line is added, less how many it is removed. Unlike the hunks, this does
    /// not depend on who made the patch.
    lines: HashMap<String, isize>,
}

impl Tally {
    pub fn of(patch: &[u8]) -> Self {
        let (mut sections, mut name, mut in_hunks) = (HashMap::new(), String::new(), false);
        for line in decode(patch).lines() {
            if let Some(names) = line.strip_prefix("diff --git ") {
                // It has the name twice, unless a line about a rename follows.
                let first = names.get(..names.len() / 2).unwrap_or_default().trim_matches('"');
                (name, in_hunks) = (ascii(first.get(2..).unwrap_or_default().bytes()), false);
            } else if let Some(named) =
                ["rename from ", "rename to "].iter().find_map(|it| line.strip_prefix(it))
            {
                name = ascii(named.trim_matches('"').bytes());
            }
            let section: &mut Section = sections.entry(name.clone()).or_default();
            section.is_whole |=
                ["new file ", "deleted file ", "rename "].iter().any(|it| line.starts_with(it));
            in_hunks |= line.starts_with("@@ ");
            if let Some((sign @ ("+" | "-"), text)) = line.split_at_checked(1).filter(|_| in_hunks)
            {
                *section.lines.entry(escape(text).into()).or_default() +=
                    if sign == "+" { 1 } else { -1 };
            }
        }
        Self(sections)
    }

    /// Whether anything stays of a file that was there before the patch.
    pub fn builds_on(&self, path: &Path) -> bool {
        self.section(path).is_none_or(|section| !section.is_whole)
    }

    /// Whether this changes a line of the file that `ours` does not.
    pub fn exceeds(&self, ours: &Self, path: &Path) -> bool {
        let ours =
            |line| ours.section(path).and_then(|it| it.lines.get(line)).copied().unwrap_or(0);
        let mut lines = self.section(path).into_iter().flat_map(|section| &section.lines);
        lines.any(|(line, count)| !(ours(line).min(0)..=ours(line).max(0)).contains(count))
    }

    fn section(&self, path: &Path) -> Option<&Section> {
        let backslash = |byte: u8| matches!(byte, b'"' | b'\\').then_some(b'\\');
        let bytes = path.as_os_str().as_bytes().iter();
        self.0.get(&ascii(bytes.flat_map(|&byte| backslash(byte).into_iter().chain([byte]))))
    }
}

/// Whether a patch has other bytes as they are or in octal depends on its maker's settings.
fn ascii(name: impl Iterator<Item = u8>) -> String {
    let written = |byte| match byte {
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    name.map(written).collect()
}
