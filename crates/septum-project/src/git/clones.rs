//! Local clones on a stage.
//!
//! A local clone links the objects, and dies if a link has another inode number than its source, as
//! it has for a file from before the run. Git has no setting against that, but it copies from a URL.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::config::Entry;
use crate::files::as_bytes;
use crate::survey::Survey;

/// Every git command reads the settings, so only this many repositories get some.
const MOST: usize = 32;

/// Settings that turn the paths of the surveyed repositories into URLs.
///
/// Git puts `cwd` before a relative path, tidies nothing, and rewrites by the longest prefix. A
/// bundle has no URL, so the prefixes under which one may lie are rewritten to themselves.
pub(crate) fn clone_without_links(survey: &Survey, cwd: &Path) -> impl Iterator<Item = Entry> {
    let bare = survey.git_dirs.iter().filter(|dir| !dir.iter().any(|name| name == ".git"));
    let mut repositories: Vec<_> = survey.work_trees.iter().chain(bare).collect();
    repositories.sort_by_key(|rel| rel.iter().count());
    let mut by_url = BTreeMap::<Vec<u8>, bool>::new();
    for rel in repositories.into_iter().take(MOST) {
        let real: PathBuf = survey.root.iter().chain(rel).collect();
        let encloses = cwd.starts_with(&real);
        for spelling in spellings(real, cwd) {
            let with = |end: &str| [as_bytes(&spelling), end.as_bytes()].concat();
            by_url.insert(with(""), true);
            by_url.entry(with(".")).or_default();
            if encloses {
                by_url.entry(with("/")).or_default();
                by_url.insert(with("/.git"), true);
            }
        }
    }
    by_url.into_iter().map(|(prefix, by_url)| Entry {
        section: "url".into(),
        subsection: Some(match by_url {
            true => [b"file://", &*prefix.replace("%", "%25")].concat(),
            false => prefix.clone(),
        }),
        name: "insteadof".into(),
        value: prefix,
    })
}

/// The ways in which someone in `cwd` names the directory `real`.
fn spellings(real: PathBuf, cwd: &Path) -> Vec<PathBuf> {
    let shared = real.iter().zip(cwd).take_while(|(a, b)| a == b).count();
    let mut relative = match cwd.iter().count() - shared {
        0 => cwd.join("."),
        levels => (0..levels).fold(cwd.to_owned(), |path, _| path.join("..")),
    };
    relative.extend(real.iter().skip(shared));
    vec![real, relative]
}
