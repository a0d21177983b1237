//! The caches that a project's earlier runs left in the home, as they were at one moment.
//!
//! What is cached decides what a command fetches and prints. Files there are replaced and never
//! written to, so hard links keep them at no cost.

use std::fs;
use std::io;
use std::path::Path;

const OPAQUE: &str = "user.overlay.opaque";

/// Does nothing if there is no `from`.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut left = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = left.pop() {
        // A run that ends meanwhile replaces entries, and a workload can close a directory.
        let Ok(entries) = fs::read_dir(&from) else { continue };
        fs::create_dir(&to)?;
        let mut mark = [0; 4];
        if let Ok(length) = rustix::fs::lgetxattr(&from, OPAQUE, &mut mark) {
            rustix::fs::lsetxattr(&to, OPAQUE, &mark[..length], rustix::fs::XattrFlags::empty())?;
        }
        for entry in entries {
            let entry = entry?;
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if entry.file_type()?.is_dir() {
                left.push((from, to));
            } else if let Err(error) = fs::hard_link(from, to)
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(error);
            }
        }
    }
    Ok(())
}
