//! The trees of commits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::id::ObjectId;
use super::objects::{ObjectKind, Objects};
use crate::error::{Result, malformed};
use crate::files::{as_bytes, as_path};

/// A few small trees that name each other can spell billions of paths.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_PATH: usize = 4096;

/// A path, with its blob before and after.
pub type TreeChange = (PathBuf, Option<ObjectId>, Option<ObjectId>);

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    mode: u32,
    id: ObjectId,
}

impl Entry {
    fn tree(self) -> Option<ObjectId> {
        (self.mode == 0o40000).then_some(self.id)
    }

    fn leaf(self) -> Option<Self> {
        self.tree().is_none().then_some(self)
    }
}

pub(super) fn find(objects: &Objects, commit: &ObjectId, rel: &Path) -> Result<Option<ObjectId>> {
    let mut entry = Some(Entry { mode: 0o40000, id: root(objects, commit)? });
    for name in rel {
        entry = entries(objects, entry.and_then(Entry::tree))?.remove(Path::new(name));
    }
    Ok(entry.and_then(Entry::leaf).map(|entry| entry.id))
}

pub(super) fn compare(
    objects: &Objects,
    old: Option<&ObjectId>,
    new: Option<&ObjectId>,
) -> Result<Vec<TreeChange>> {
    let root = |commit: Option<&ObjectId>| commit.map(|commit| root(objects, commit)).transpose();
    let mut left = vec![(PathBuf::new(), root(old)?, root(new)?)];
    let (mut changes, mut seen) = (Vec::new(), 0);
    while let Some((dir, old, new)) = left.pop() {
        let (old, new) = (entries(objects, old)?, entries(objects, new)?);
        seen += old.len() + new.len();
        if seen > MAX_ENTRIES || as_bytes(&dir).len() > MAX_PATH {
            return Err(malformed("object store (a commit's tree is too large)", &objects.dir));
        }
        for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
            let (old, new) = (old.get(name).copied(), new.get(name).copied());
            if old.and_then(Entry::tree) != new.and_then(Entry::tree) {
                left.push((dir.join(name), old.and_then(Entry::tree), new.and_then(Entry::tree)));
            }
            let (old, new) = (old.and_then(Entry::leaf), new.and_then(Entry::leaf));
            if old != new {
                changes.push((
                    dir.join(name),
                    old.map(|entry| entry.id),
                    new.map(|entry| entry.id),
                ));
            }
        }
    }
    changes.sort();
    Ok(changes)
}

fn root(objects: &Objects, commit: &ObjectId) -> Result<ObjectId> {
    let data = content(objects, commit, ObjectKind::Commit)?;
    let tree =
        data.lines().next().and_then(|line| ObjectId::from_hex(line.strip_prefix(b"tree ")?));
    tree.ok_or_else(|| malformed("object store (a commit has no tree)", &objects.dir))
}

fn entries(objects: &Objects, tree: Option<ObjectId>) -> Result<BTreeMap<PathBuf, Entry>> {
    let mut entries = BTreeMap::new();
    let Some(tree) = tree else { return Ok(entries) };
    let data = content(objects, &tree, ObjectKind::Tree)?;
    let mut rest = &*data;
    while !rest.is_empty() {
        let (name, entry) = next_entry(&mut rest, tree.as_bytes().len())
            .ok_or_else(|| malformed("object store (a tree is damaged)", &objects.dir))?;
        entries.insert(name.to_owned(), entry);
    }
    Ok(entries)
}

fn next_entry<'a>(input: &mut &'a [u8], id_length: usize) -> Option<(&'a Path, Entry)> {
    let (head, rest) = input.split_once_str("\0")?;
    let (mode, name) = head.split_once_str(" ")?;
    *input = rest;
    let entry = Entry {
        mode: u32::from_str_radix(mode.to_str().ok()?, 8).ok()?,
        id: ObjectId::new(input.split_off(..id_length)?),
    };
    (!name.contains(&b'/') && !matches!(name, b"" | b"." | b"..")).then_some((as_path(name), entry))
}

fn content(objects: &Objects, id: &ObjectId, kind: ObjectKind) -> Result<Vec<u8>> {
    let object = objects.read(id)?.filter(|object| object.kind == kind);
    object
        .map(|object| object.data)
        .ok_or_else(|| malformed("object store (a commit or tree is missing)", &objects.dir))
}
