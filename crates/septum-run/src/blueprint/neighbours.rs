//! A project in `/opt`, where installed software lies beside its owner's other work.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use septum_project::is_secret_anywhere;

use super::Blueprint;

const OPT: &str = "/opt";

impl Blueprint<'_> {
    /// Leaves in `/opt` only what others have installed. Toolchains are then added as anywhere else.
    /// Gives the links there, which must wait until it is known what takes their places.
    pub(super) fn hide_neighbours(&mut self) -> Vec<PathBuf> {
        let above = self.project.ancestors().skip(1).take_while(|dir| dir.starts_with(OPT));
        let owner = || self.project.metadata().map_or(self.identity.uid, |project| project.uid());
        let entries: Vec<_> = above.flat_map(fs::read_dir).flatten().flatten().collect();
        if entries.is_empty() {
            return Vec::new();
        }
        let own = [self.identity.uid, if self.identity.root { owner() } else { self.identity.uid }];
        self.layout.empty(Path::new(OPT));
        let mut links = Vec::new();
        for entry in entries {
            let (path, Ok(metadata)) = (entry.path(), entry.metadata()) else { continue };
            let is_installed = || match metadata.uid() {
                0 => metadata.mode() & 0o004 != 0 && !(own.contains(&0) && looks_like_work(&path)),
                uid => !own.contains(&uid) && metadata.mode() & 0o004 != 0,
            };
            let is_shown = || {
                !self.project.starts_with(&path) && !path.starts_with(self.state) && is_installed()
            };
            if metadata.is_symlink() {
                links.push(path);
            } else if metadata.is_dir() && is_shown() {
                self.layout.view(&path, &path, &[]);
            } else if metadata.is_file() && is_shown() {
                self.layout.file(&path, &path);
            }
        }
        links
    }

    pub(super) fn restore_links(&mut self, links: Vec<PathBuf>) {
        for link in links {
            if let Some(target) = fs::read_link(&link).ok().filter(|_| self.layout.is_vacant(&link))
            {
                self.layout.link(link, target);
            }
        }
    }
}

/// Root owns its projects and the machine's software alike, so their names must tell them apart.
fn looks_like_work(path: &Path) -> bool {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut names = inside.chain(path.file_name().map(ToOwned::to_owned));
    names.any(|name| name == ".git" || is_secret_anywhere(name.as_bytes()))
}
