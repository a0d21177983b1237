//! Loose and packed refs, and those in reftables.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use bstr::ByteSlice;

use super::reftable::{self, Target};
use super::{Git, GitDirs, ObjectId};
use crate::error::Result;
use crate::files::Files;

/// Git follows no more symbolic refs than this.
const MAX_DEPTH: usize = 5;

pub(super) fn resolve(git: &Git, name: &str) -> Result<Option<ObjectId>> {
    let (files, dirs, mut name) = (git.files, &git.dirs, name.to_owned());
    for _ in 0..MAX_DEPTH {
        if name.contains('\0')
            || !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_)))
        {
            break;
        }
        let dir = if name.starts_with("refs/") { &dirs.common } else { &dirs.dir };
        let target = if git.has_reftables {
            reftable::read(files, dir)?.remove(&name)
        } else if let Some(content) = files.read(&dir.join(&name))? {
            match content.strip_prefix(b"ref:") {
                Some(target) => Some(Target::Ref(target.trim_ascii().to_str_lossy().into())),
                None => ObjectId::from_hex(content.trim_ascii()).map(Target::Id),
            }
        } else {
            packed(files, dirs)?.remove(&name).map(Target::Id)
        };
        match target {
            Some(Target::Ref(target)) => name = target,
            Some(Target::Id(id)) => return Ok(Some(id)),
            None => break,
        }
    }
    Ok(None)
}

pub(super) fn all(git: &Git) -> Result<BTreeMap<String, ObjectId>> {
    let (files, dirs) = (git.files, &git.dirs);
    if git.has_reftables {
        let direct = |(name, target): (String, _)| match target {
            Target::Id(id) if name.starts_with("refs/") => Some((name, id)),
            _ => None,
        };
        return Ok(reftable::read(files, &dirs.common)?.into_iter().filter_map(direct).collect());
    }
    let mut refs = packed(files, dirs)?;
    let mut left = vec!["refs".to_owned()];
    while let Some(name) = left.pop() {
        let path = dirs.common.join(&name);
        match files.read(&path)?.map(|content| ObjectId::from_hex(content.trim_ascii())) {
            Some(Some(id)) => drop(refs.insert(name, id)),
            Some(None) => drop(refs.remove(&name)),
            None => {
                let children = files.list(&path)?;
                let children = children
                    .iter()
                    .filter_map(|child| child.to_str())
                    .filter(|child| !child.ends_with(".lock"));
                left.extend(children.map(|child| format!("{name}/{child}")));
            }
        }
    }
    Ok(refs)
}

fn packed(files: &dyn Files, dirs: &GitDirs) -> Result<BTreeMap<String, ObjectId>> {
    let text = files.read(&dirs.common.join("packed-refs"))?.unwrap_or_default();
    let entry = |line: &[u8]| {
        let (id, name) = line.split_once_str(" ")?;
        Some((name.to_str().ok()?.to_owned(), ObjectId::from_hex(id)?))
    };
    Ok(text.lines().filter_map(entry).collect())
}
