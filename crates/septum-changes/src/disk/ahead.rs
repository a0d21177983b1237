//! Walking a tree whose directories are mostly known, with several threads.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::{self, AtFlags, Mode, RawDir, ResolveFlags};

use super::root::{LISTING, Raw};
use super::{Node, RelPath, Root};
use crate::error::Result;

/// It takes this many directories to pay for a thread.
const EACH: usize = 48;

type Listing = Vec<(RelPath, Node)>;

impl Root {
    /// As [`Self::walk`] from the top, with the directories `expected` read beforehand.
    pub fn walk_expecting(
        &self,
        expected: &[&RelPath],
        mut visit: impl FnMut(&RelPath, Node) -> Result<bool>,
    ) -> Result<()> {
        let (mut listings, top) = (read_all(self.fd.as_fd(), expected), RelPath::default());
        let mut left = vec![(top.clone(), self.node(&top)?)];
        while let Some((path, node)) = left.pop() {
            match listings.remove(&path).filter(|_| node.is_dir()) {
                Some(listing) if visit(&path, node)? => left.extend(listing.into_iter().rev()),
                Some(_) => {}
                None if node.is_dir() => self.walk(&path, &mut visit)?,
                None => _ = visit(&path, node)?,
            }
        }
        Ok(())
    }
}

/// Leaves out each directory that is any trouble.
fn read_all<'a>(root: BorrowedFd, dirs: &[&'a RelPath]) -> HashMap<&'a RelPath, Listing> {
    let next = AtomicUsize::new(0);
    let work = || -> Vec<_> {
        let share = std::iter::from_fn(|| dirs.get(next.fetch_add(1, Ordering::Relaxed)));
        share.filter_map(|dir| Some((*dir, read(root, dir).ok()?))).collect()
    };
    let threads = (dirs.len() / EACH).min(septum_project::readers());
    std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads).filter_map(start).collect();
        work().into_iter().chain(others.into_iter().flat_map(|it| it.join()).flatten()).collect()
    })
}

fn read(root: BorrowedFd, dir: &RelPath) -> Raw<Listing> {
    let name = if dir.is_root() { b"." } else { dir.bytes() };
    let fd = fs::openat2(root, name, LISTING, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let (mut entries, mut listing) = (RawDir::new(&fd, &mut buffer), Vec::new());
    while let Some(entry) = entries.next().transpose()? {
        let name = entry.file_name();
        if !matches!(name.to_bytes(), b"." | b"..") {
            let stat = fs::statat(&fd, name, AtFlags::SYMLINK_NOFOLLOW)?;
            listing.push((dir.join(name.to_bytes()), stat.into()));
        }
    }
    // Among siblings, the order of the bytes is that of the paths.
    listing.sort_unstable_by(|(a, _), (b, _)| a.bytes().cmp(b.bytes()));
    Ok(listing)
}
