//! Whose a new secret-bearing file is.
//!
//! The kernel does not say who wrote a file. So each counts as the person's, and gets stand-ins,
//! unless the box is known to have every value in it already.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use septum_jail::{Exec, Jail};
use septum_project::{Files, Git, Host};

use super::inside;
use super::trees::Trees;

/// How many of the latest command lines are remembered.
const COMMAND_LINES: usize = 64;
/// How many of the box's own files are, and the longest of either.
const FILES: usize = 256;
const LONGEST: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Author {
    command_lines: VecDeque<Vec<u8>>,
    /// Files that the box was seen to have open for writing.
    open: HashSet<PathBuf>,
    /// What the box has put in each.
    written: HashMap<PathBuf, Vec<u8>>,
}

impl Author {
    pub fn runs(&mut self, exec: &Exec) {
        let words = exec.argv.iter().flat_map(|word| word.as_bytes().iter().chain(b"\0"));
        self.command_lines.push_front(words.copied().take(LONGEST).collect());
        self.command_lines.truncate(COMMAND_LINES);
    }

    /// Takes note of a file that was just created, or closed after writing.
    pub fn observe(&mut self, jail: &Jail, path: &Path, created: bool, closed: bool) {
        if self.open.remove(path) && closed {
            self.wrote(jail, path, path);
        } else if created && is_open(jail, path) {
            self.open.insert(path.to_owned());
        }
    }

    /// The content of `file` is the box's own, and is meant for `path`.
    pub fn wrote(&mut self, jail: &Jail, file: &Path, path: &Path) {
        if self.written.len() >= FILES {
            self.written.retain(|path, _| matches!(Host.stat(path), Ok(Some(_))));
        }
        if let Some(version) = inside::read(jail, file)
            && version.bytes.len() <= LONGEST
            && self.written.len() < FILES
        {
            self.written.insert(path.to_owned(), version.bytes);
        }
    }

    pub fn is_the_box(&mut self, trees: &Trees, jail: &Jail, path: &Path) -> bool {
        let (Some(secret), Ok(Some(real))) = (trees.secret(path), Host.read(path)) else {
            return false;
        };
        if is_from_git(trees, path, &real) {
            return true;
        }
        let mut known: Vec<u8> = self.written.values().flatten().copied().collect();
        let name = path.file_name().unwrap_or_default().as_bytes();
        let names_it = |line: &&Vec<u8>| line.windows(name.len()).any(|part| part == name);
        known.extend(self.command_lines.iter().filter(names_it).flatten());
        // `cp .env.example .env`
        let dir = path.parent().unwrap_or(path);
        for (name, _) in Host.entries(dir) {
            let (sibling, name) = (dir.join(&name), name.to_string_lossy().into_owned());
            if name.contains("env") && trees.secret(&sibling).is_none() {
                known.extend(inside::read(jail, &sibling).into_iter().flat_map(|it| it.bytes));
            }
        }
        let own = secret.is_within(&real, &known) || is_open(jail, path);
        if own {
            self.observe(jail, path, true, false);
            self.written.insert(path.to_owned(), real);
        }
        own
    }
}

/// A checkout writes its files before the index that says they are tracked.
fn is_from_git(trees: &Trees, path: &Path, content: &[u8]) -> bool {
    let above = path.ancestors().skip(1).take_while(|dir| trees.locate(dir).is_some());
    above
        .filter_map(|dir| Git::open(&Host, dir).ok()?)
        .any(|git| matches!(git.object(&git.blob_id(content)), Ok(Some(_))))
}

pub(super) fn is_open(jail: &Jail, path: &Path) -> bool {
    matches!(Host.stat(path), Ok(Some(file)) if jail.processes().are_writing(&file))
}
