//! Git worktrees that a run made in its temporary space, which goes with the box.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::disk::{Copier, RelPath, Root};
use crate::error::Result;
use crate::stage::{Stage, TreeKind};

impl Stage {
    /// Copies the project's worktrees in the kept tree `temporary` from `inside`, which is that
    /// directory of the dead box. They are then held like any work left beside the project.
    pub fn keep_worktrees(&self, temporary: &Path, inside: &Path) -> Result<()> {
        let Some(tree) = self.trees().iter().position(|tree| tree.real == temporary) else {
            return Ok(());
        };
        let project = &self.trees()[0];
        let written =
            if project.kind == TreeKind::Live { project.real.clone() } else { self.upper(0) };
        let register = RelPath::default().join(".git").join("worktrees");
        let Ok((written, entries)) =
            Root::open(written).and_then(|root| root.list(&register).map(|list| (root, list)))
        else {
            return Ok(());
        };
        let place = |entry: &RelPath| {
            let pointer = entry.join("gitdir");
            let node = written.stat(&pointer).ok()?.filter(|node| node.size < 4096)?;
            let text = written.read(&pointer, &node).ok()?;
            let (found, path) = self.locate(Path::new(OsStr::from_bytes(text.trim_ascii_end())))?;
            (found == tree && self.is_kept(tree)).then_some(path)
        };
        for mark in entries.iter().filter_map(place) {
            let from = Root::open(inside)?;
            let top = mark.parent().filter(|top| !top.is_root());
            if let Some(top) = top.filter(|_| from.stat(&mark).is_ok_and(|mark| mark.is_some())) {
                let to = Root::create(self.upper(tree))?;
                let mut copier = Copier::new(&from, &to);
                copier.tree(&top).and_then(|()| copier.finish())?;
            }
        }
        Ok(())
    }
}
