//! A copy of a program that a command rule names is judged as that program.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use super::Shared;

impl Shared {
    /// The program with the same bytes as the box's file at `path`. `locate` finds that file.
    pub(super) fn original_of(
        &self,
        path: &Path,
        locate: &impl Fn(&Path) -> Option<OwnedFd>,
    ) -> Option<PathBuf> {
        let programs = &self.authority.policy().commands.programs;
        // What the host installed keeps its name: rustup's `rustc` has the bytes of its `cargo`.
        if programs.is_empty() || (!path.starts_with(&self.project) && path.exists()) {
            return None;
        }
        let located = locate(path)?;
        let copy = PathBuf::from(format!("/proc/self/fd/{}", located.as_raw_fd()));
        let size = |file: &Path| Some(file.metadata().ok().filter(fs::Metadata::is_file)?.len());
        let length = size(&copy)?;
        let same = |program: &PathBuf| {
            size(program) == Some(length)
                && fs::read(program).is_ok_and(|bytes| fs::read(&copy).is_ok_and(|b| b == bytes))
        };
        let directories = std::env::split_paths(self.env.get(OsStr::new("PATH"))?);
        let installed =
            directories.filter(|dir| dir.is_absolute() && !dir.starts_with(&self.project));
        let mut named = installed.flat_map(|dir| programs.keys().map(move |name| dir.join(name)));
        named.find(same)?.canonicalize().ok()
    }
}
