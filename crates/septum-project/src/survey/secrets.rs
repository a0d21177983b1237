//! Which candidates bear secrets.
//!
//! Tracked files stay as they are, but a run can write the index. So an entry there counts in full only if
//! it was there before Septum's first run on the tree. A later one vouches for the values in its blob, which
//! the box can read anyway, and for no others.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Survey, state_file};
use crate::error::{Context, Error, Result};
use crate::files::{Files, Host, as_bytes, as_path, name_of, parent_of, read_at_most};
use crate::git::{Git, Index, ObjectId, config};
use crate::standin::{Format, MARK};
use crate::state::{self, raw};

/// A larger candidate is hidden unread, unless its name is one that data sets have too.
const MAX_SIZE: u64 = 4 << 20;

/// A file that the box sees with stand-ins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Secret {
    #[serde(with = "raw")]
    pub path: PathBuf,
    /// The content in the box.
    #[serde(with = "raw")]
    pub shown: Vec<u8>,
    pub mode: u32,
    pub(crate) format: Format,
}

impl Secret {
    /// Whether `known` has every line that is masked in this file, which holds `real`.
    pub fn is_within(&self, real: &[u8], known: &[u8]) -> bool {
        self.format.secret_lines(&self.path, real).all(|line| known.contains_str(line))
    }

    /// What to write to this file, which holds `real`, when the box has changed it to `edited`.
    pub fn restore(&self, real: &[u8], edited: &[u8]) -> Vec<u8> {
        if edited == self.shown {
            real.to_vec()
        } else {
            self.format.restore(&self.path, real, edited)
        }
    }
}

/// What no run can change.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Known {
    /// Candidates that have been tracked since the first survey.
    #[serde(with = "raw")]
    tracked: Vec<PathBuf>,
    /// The last survey's secrets. They stay candidates when the link or include that led to them is gone.
    secrets: Vec<Remembered>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Remembered {
    #[serde(with = "raw")]
    path: PathBuf,
    format: Format,
}

pub(super) fn find(
    survey: &mut Survey,
    state_dir: &Path,
    mut candidates: BTreeMap<PathBuf, Format>,
) -> Result<()> {
    let file = state_file(state_dir, &survey.root, "known");
    let stored: Option<Known> = state::load(&file)?;
    let Known { tracked, secrets } = stored.clone().unwrap_or_default();
    let was_secret: BTreeMap<_, _> =
        secrets.into_iter().map(|secret| (secret.path, secret.format)).collect();
    candidates.extend(was_secret.clone());
    let (root, work_trees) = (&survey.root.clone(), &survey.work_trees.iter().cloned().collect());
    let mut indexes = Indexes { root, work_trees, repositories: BTreeMap::new() };
    let (mut known, mut done) = (Known::default(), BTreeSet::new());
    let mut left = candidates.clone();
    while let Some((path, format)) = left.pop_first() {
        if survey.is_hidden(&path) || !done.insert(path.clone()) {
            continue;
        }
        let innocent = !was_secret.contains_key(&path);
        let trusted = innocent
            && (stored.is_none() || is_template(&path) || tracked.binary_search(&path).is_ok());
        if trusted && let Some((git, id)) = indexes.find(&path, &candidates) {
            // Stand-ins in the blob: an earlier run added it, and the memory of that is lost.
            if stored.is_some() || !blob(git, &id).contains_str(MARK) {
                left.extend(link_target(survey, &path).map(|target| (target, format)));
                known.tracked.push(path);
                continue;
            }
        }
        let (content, mode) = match read(&survey.root.join(&path)) {
            Ok(Some(file)) => file,
            Ok(None) => {
                left.extend(link_target(survey, &path).map(|target| (target, format)));
                continue;
            }
            Err(Error::TooLarge { .. })
                if innocent && matches!(format, Format::Key | Format::Data | Format::Source) =>
            {
                continue;
            }
            Err(error) if !is_out_of_reach(&error) => return Err(error),
            Err(_) => {
                known.secrets.push(Remembered { path: path.clone(), format });
                survey.hidden.push(path);
                survey.sort_hidden();
                continue;
            }
        };
        if format == Format::Settings {
            left.extend(
                includes(survey, &path, &content).into_iter().map(|included| (included, format)),
            );
        }
        let mut shown = format.mask(&path, &content, b"");
        if shown.is_some()
            && let Some((git, id)) = indexes.find(&path, &candidates)
        {
            shown = if git.blob_id(&content) == id {
                None
            } else {
                format.mask(&path, &content, &blob(git, &id))
            };
        }
        if let Some(shown) = shown {
            known.secrets.push(Remembered { path: path.clone(), format });
            survey.secrets.push(Secret { path, shown, mode, format });
        }
    }
    survey.secrets.sort_by(|a, b| a.path.cmp(&b.path));
    known.tracked.sort();
    if stored.as_ref() == Some(&known) { Ok(()) } else { state::save(&file, &known) }
}

/// The index entries of candidates, by work tree.
struct Indexes<'a> {
    root: &'a Path,
    work_trees: &'a BTreeSet<PathBuf>,
    repositories: BTreeMap<&'a Path, Option<(Git<'static>, Index)>>,
}

impl Indexes<'_> {
    /// The blob that git has for `path`. A repository that cannot be read tracks nothing.
    fn find(
        &mut self,
        path: &Path,
        candidates: &BTreeMap<PathBuf, Format>,
    ) -> Option<(&Git<'static>, ObjectId)> {
        let work_tree = path.ancestors().find_map(|dir| self.work_trees.get(dir))?;
        let rel = path.strip_prefix(work_tree).ok().filter(|rel| !rel.starts_with(".git"))?;
        let read = |wanted: &dyn Fn(&[u8]) -> bool| {
            let git = Git::open(&Host, &self.root.join(work_tree)).ok()??;
            let index = git.index_of(wanted).ok()?;
            Some((git, index))
        };
        let repository = match self.repositories.entry(work_tree) {
            Entry::Occupied(entry) if candidates.contains_key(path) => entry.into_mut(),
            entry => {
                let others = candidates.keys().filter_map(|path| path.strip_prefix(work_tree).ok());
                let wanted: BTreeSet<_> = others.chain([rel]).map(as_bytes).collect();
                entry.insert_entry(read(&|path| wanted.contains(path))).into_mut()
            }
        };
        let (git, index) = repository.as_ref()?;
        index.get(as_bytes(rel)).filter(|entry| !entry.overlooked).map(|entry| (git, entry.id))
    }
}

fn blob(git: &Git, id: &ObjectId) -> Vec<u8> {
    git.object(id).ok().flatten().map(|object| object.data).unwrap_or_default()
}

fn read(path: &Path) -> Result<Option<(Vec<u8>, u32)>> {
    let Some(file) = Host.open(path)? else { return Ok(None) };
    let mode = file.metadata().at("inspect", path)?.mode() & 0o777;
    Ok(Some((read_at_most(&file, path, MAX_SIZE)?, mode)))
}

fn is_out_of_reach(error: &Error) -> bool {
    match error {
        Error::Io { source, .. } => source.kind() == ErrorKind::PermissionDenied,
        other => matches!(other, Error::TooLarge { .. }),
    }
}

/// Nobody keeps a real value in a tracked file of such a name.
fn is_template(path: &Path) -> bool {
    let mut parts = name_of(path).split_str(".");
    parts.any(|part| matches!(part, b"example" | b"sample" | b"template" | b"dist" | b"defaults"))
}

fn link_target(survey: &Survey, rel: &Path) -> Option<PathBuf> {
    Host.link(&survey.root.join(rel)).ok()??;
    survey.target_of(rel).filter(|target| !target.starts_with(".git"))
}

/// The files in the tree that git settings include.
fn includes(survey: &Survey, rel: &Path, content: &[u8]) -> Vec<PathBuf> {
    if !content.to_ascii_lowercase().contains_str("[include") {
        return Vec::new();
    }
    let entries = config::parse(content).unwrap_or_else(|valid| valid);
    let included = entries.iter().filter(|entry| entry.is_include());
    included
        .filter_map(|entry| survey.target_of(&parent_of(rel).join(as_path(&entry.value))))
        .collect()
}
