//! A repository's index, refs, objects, packs and ignore files, all in memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};
use septum_project::{Files, Git, Ignores, Kind, Result};

use crate::archive;

pub fn repository(bytes: &[u8]) {
    let root = Path::new("/project");
    let files =
        Memory(archive::entries(bytes).map(|it| (root.join(it.path), it.content)).collect());
    if let Ok(ignores) = Ignores::new(&files, root, "/home".as_ref()) {
        let _ = ignores.is_ignored("src/a".as_ref(), false);
    }
    let Ok(Some(git)) = Git::open(&files, root) else { return };
    let _ = (git.index(), git.can_restore("src/a".as_ref()));
    let head = git.reference("HEAD").ok().flatten();
    for id in git.refs().unwrap_or_default().values() {
        for (path, old, _) in git.changed_between(Some(id), head.as_ref()).unwrap_or_default() {
            assert!(path.components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
            let _ = old.map(|blob| git.object(&blob));
        }
    }
}

struct Memory<'a>(BTreeMap<PathBuf, &'a [u8]>);

impl Files for Memory<'_> {
    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        Ok(match self.0.contains_key(path) {
            true => Some(Kind::File { executable: false }),
            false => self.0.keys().any(|file| file.starts_with(path)).then_some(Kind::Dir),
        })
    }

    fn open(&self, path: &Path) -> Result<Option<File>> {
        Ok(self.0.get(path).map(|content| {
            let file = File::from(memfd_create("fuzz", MemfdFlags::CLOEXEC).unwrap());
            file.write_all_at(content, 0).unwrap();
            file
        }))
    }

    fn link(&self, _: &Path) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn list(&self, path: &Path) -> Result<Vec<OsString>> {
        let beneath = self.0.keys().filter_map(|file| file.strip_prefix(path).ok()?.iter().next());
        let mut names: Vec<_> = beneath.map(OsString::from).collect();
        names.dedup();
        Ok(names)
    }
}
