//! Following concealed entries through a live run.
//!
//! A live box cannot move such an entry, which is a mount point there, but it can rename a directory above it.
//! So the directories that hold them are remembered by inode, and looked for when they have left their paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, OFlags, StatxFlags};
use serde::{Deserialize, Serialize};

use super::secrets::Remembered;
use super::{Survey, SurveyOptions, state_file};
use crate::error::Result;
use crate::files::{open, parent_of, stat, subdirectories};
use crate::state::{self, raw};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Pins {
    pins: Vec<Pin>,
}

/// The inode, and the time of birth that tells a reused one apart.
type Identity = (u64, i64, u32);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pin {
    identity: Identity,
    /// Where the directory was last seen.
    #[serde(with = "raw")]
    dir: PathBuf,
    /// Its concealed entries, by the paths that they had when pinned.
    #[serde(with = "raw")]
    hidden: Vec<PathBuf>,
    secrets: Vec<Remembered>,
}

impl Survey {
    /// Call before a box writes straight to the tree, so that later surveys find what it moves.
    pub fn pin(&self, state_dir: &Path) -> Result<()> {
        let file = state_file(state_dir, &self.root, "pins");
        let stored: Pins = state::load(&file)?.unwrap_or_default();
        let mut pins: BTreeMap<_, _> =
            stored.pins.iter().map(|pin| (pin.identity, pin.clone())).collect();
        let hidden = self.hidden.iter().map(|path| (path, None));
        for (path, format) in
            hidden.chain(self.secrets.iter().map(|secret| (&secret.path, Some(secret.format))))
        {
            let dir = parent_of(path);
            let Some(identity) = dir.parent().and_then(|_| identity(&self.root.join(dir))) else {
                continue;
            };
            let fresh =
                || Pin { identity, dir: dir.to_owned(), hidden: Vec::new(), secrets: Vec::new() };
            let pin = pins.entry(identity).or_insert_with(fresh);
            match format.map(|format| Remembered { path: path.clone(), format }) {
                None => pin.hidden.push(path.clone()),
                Some(secret) if !pin.secrets.contains(&secret) => pin.secrets.push(secret),
                Some(_) => {}
            }
        }
        for pin in pins.values_mut() {
            pin.hidden.sort();
            pin.hidden.dedup();
        }
        let pins = Pins { pins: pins.into_values().collect() };
        if pins == stored { Ok(()) } else { state::save(&file, &pins) }
    }
}

/// Hides the hidden entries that have moved, and returns the secrets that have.
pub(super) fn follow(
    survey: &mut Survey,
    options: &SurveyOptions,
    incomplete: bool,
) -> Result<Vec<Remembered>> {
    let file = state_file(options.state_dir, &survey.root, "pins");
    let Some(stored) = state::load::<Pins>(&file)? else { return Ok(Vec::new()) };
    let (mut pins, mut secrets, mut everywhere) = (stored.clone(), Vec::new(), None);
    pins.pins.retain_mut(|pin| {
        if identity(&survey.root.join(&pin.dir)) != Some(pin.identity) {
            match everywhere.get_or_insert_with(|| all_directories(&survey.root)).get(&pin.identity)
            {
                Some(dir) => pin.dir.clone_from(dir),
                None => return incomplete,
            }
        }
        let moved = |origin: &Path| {
            let path = pin.dir.join(origin.file_name()?);
            (path != origin && !matches!(stat(&survey.root.join(&path)), Ok(None))).then_some(path)
        };
        survey.hidden.extend(
            pin.hidden
                .iter()
                .filter_map(|origin| moved(origin).filter(|_| options.hide.contains(origin))),
        );
        secrets.extend(
            pin.secrets
                .iter()
                .filter_map(|secret| Some(Remembered { path: moved(&secret.path)?, ..*secret })),
        );
        true
    });
    if pins != stored {
        state::save(&file, &pins)?;
    }
    Ok(secrets)
}

fn identity(dir: &Path) -> Option<Identity> {
    let fd = open(dir, OFlags::PATH | OFlags::DIRECTORY).ok()??;
    let stat = rustix::fs::statx(fd, c"", AtFlags::EMPTY_PATH, StatxFlags::INO | StatxFlags::BTIME)
        .ok()?;
    Some((stat.stx_ino, stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec))
}

fn all_directories(root: &Path) -> BTreeMap<Identity, PathBuf> {
    let (mut found, mut left) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(rel) = left.pop() {
        let dir = root.join(&rel);
        left.extend(subdirectories(&dir).iter().map(|name| rel.join(name)));
        found.extend(identity(&dir).map(|identity| (identity, rel)));
    }
    found
}
