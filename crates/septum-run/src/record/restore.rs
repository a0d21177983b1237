//! A copy of a recorded tree, for a replay.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, Timespec, Timestamps};

use super::evidence::Evidence;
use super::format::{Content, Node, Part};
use crate::spread;

/// Makes the tree that `digest` lists at `root`, which must not exist, and gives that list.
pub fn tree(evidence: &Evidence, digest: &str, root: &Path) -> io::Result<Vec<Part>> {
    let listing = evidence.read(digest)?;
    let parts: Vec<Part> = match listing.starts_with(br#"[{"path":"#) {
        true => vec![Part { pack: None, nodes: serde_json::from_slice(&listing)? }],
        false => serde_json::from_slice(&listing)?,
    };
    let is_directory = |node: &&Node| node.content == Content::Directory;
    let (made, filled) = spread(
        |push| {
            parts.iter().try_for_each(|part| {
                let mut directories = part.nodes.iter().filter(is_directory);
                directories.try_for_each(|node| fs::create_dir(root.join(node.path.path())))?;
                push(part, true);
                io::Result::Ok(())
            })
        },
        |parts| parts.into_iter().try_for_each(|part| fill(evidence, part, root)),
    );
    made.and(filled.into_iter().collect::<io::Result<()>>())?;
    // Children first: their directory may be closed to its owner.
    for node in parts.iter().flat_map(|part| &part.nodes).filter(is_directory).rev() {
        finish(&File::open(root.join(node.path.path()))?, node)?;
    }
    Ok(parts)
}

/// Makes all of a part but its directories.
fn fill(evidence: &Evidence, part: &Part, root: &Path) -> io::Result<()> {
    let pack = part.pack.as_ref().map(|digest| evidence.read(digest)).transpose()?;
    let mut pack = pack.as_deref().unwrap_or_default();
    for node in &part.nodes {
        let path = root.join(node.path.path());
        let create = || File::options().write(true).create_new(true).mode(0o600).open(&path);
        match &node.content {
            Content::Directory => {}
            Content::File(digest) => {
                let mut file = create()?;
                match node.packed {
                    Some(length) => file
                        .write_all(pack.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?)?,
                    None => evidence.read_into(digest, &file)?,
                }
                finish(&file, node)?;
            }
            Content::Unreadable => finish(&create()?, node)?,
            Content::Link(target) => {
                symlink(target.path(), &path)?;
                rustix::fs::utimensat(CWD, &path, &times(node), AtFlags::SYMLINK_NOFOLLOW)?;
            }
            Content::Fifo => {
                rustix::fs::mkfifoat(CWD, &path, Mode::RUSR)?;
                rustix::fs::utimensat(CWD, &path, &times(node), AtFlags::empty())?;
                fs::set_permissions(&path, Permissions::from_mode(node.mode))?;
            }
        }
    }
    Ok(())
}

fn finish(file: &File, node: &Node) -> io::Result<()> {
    let withheld = if node.content == Content::Unreadable { 0o444 } else { 0 };
    rustix::fs::futimens(file, &times(node))?;
    file.set_permissions(Permissions::from_mode(node.mode & !withheld))
}

fn times(node: &Node) -> Timestamps {
    let time = Timespec { tv_sec: node.mtime.0, tv_nsec: node.mtime.1 };
    Timestamps { last_access: time, last_modification: time }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn a_tree_of_version_1_is_restored() {
        let run = tempfile::tempdir().unwrap();
        let evidence = Evidence::create(run.path(), Vec::new(), u64::MAX).unwrap();
        let listing = format!(
            r#"[{{"path":"","content":"directory","mode":493,"mtime":[1,0]}},
                {{"path":"a","content":{{"file":"{}"}},"mode":416,"mtime":[2,3]}}]"#,
            evidence.put(b"old").unwrap()
        );
        let copy = run.path().join("copy");
        tree(&evidence, &evidence.put(listing.as_bytes()).unwrap(), &copy).unwrap();
        let file = copy.join("a").metadata().unwrap();
        assert_eq!(fs::read(copy.join("a")).unwrap(), b"old");
        assert_eq!((file.mode() & 0o777, file.mtime(), file.mtime_nsec()), (0o640, 2, 3));
        assert_eq!(copy.metadata().unwrap().mtime(), 1);
    }
}
