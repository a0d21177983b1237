//! What is mounted over one guarded path.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use septum_jail::{Alteration, Upper};
use septum_project::{Files, Host, Kind};

use super::copy::Copy;
use super::inside::{LARGEST, Version};
use super::trees::Trees;
use crate::error::{At, Result};

#[derive(Default)]
pub(super) struct Guard {
    /// The box has never had the real entry, so whatever changes there is the person's doing.
    pub trusted: bool,
    pub hidden: bool,
    /// What is mounted, and the mount's id.
    pub mounted: Option<(Cover, u64)>,
    pub copy: Option<Copy>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cover {
    EmptyDir,
    /// An empty file. One that could not be opened would make `git add -A` fail.
    Blank,
    Copy {
        writable: bool,
    },
    /// The real file, where it is too large to copy.
    ReadOnly,
    /// An overlay, whose writes go to the stage.
    Layer,
}

impl Guard {
    pub fn is_layer(&self) -> bool {
        matches!(self.mounted, Some((Cover::Layer, _)))
    }

    /// A link needs none: it is pinned.
    pub fn cover(&self, path: &Path, real: &Stat, trees: &Trees) -> Option<Cover> {
        let hidden = self.hidden || trees.is_hidden(path);
        Some(match Kind::of(real) {
            Kind::Dir if hidden => Cover::EmptyDir,
            Kind::Dir => Cover::Layer,
            Kind::Link if !hidden => return None,
            Kind::File { .. } if !hidden => match real.st_size as u64 > LARGEST {
                true if self.copy.is_none() && trees.secret(path).is_none() => Cover::ReadOnly,
                _ => Cover::Copy { writable: trees.takes_edits(path) },
            },
            _ => Cover::Blank,
        })
    }

    pub fn update_copy(
        &mut self,
        path: &Path,
        trees: &Trees,
        earlier: Option<&Version>,
        number: usize,
    ) -> Result<()> {
        let copy = match &mut self.copy {
            Some(copy) => copy,
            none => none.insert(Copy::new(path, trees.copies().join(number.to_string()))?),
        };
        let version = match trees.secret(path) {
            Some(secret) => Some(Version { bytes: secret.shown.clone(), mode: secret.mode }),
            None => read(path).filter(|now| Some(now) == earlier),
        };
        version.map_or(Ok(()), |version| copy.show(version))
    }

    /// Makes what the cover needs.
    pub fn mount(
        &self,
        cover: Cover,
        path: &Path,
        trees: &Trees,
        number: usize,
    ) -> Result<Alteration> {
        let own = |path: &Path| trees.own_backstage(path).into();
        let bind = |source, writable| Alteration::Bind { source, at: path.into(), writable };
        Ok(match (cover, &self.copy) {
            (Cover::Copy { writable }, Some(copy)) => bind(own(&copy.file), writable),
            (Cover::ReadOnly, _) => bind(trees.real_backstage(path).into(), false),
            (Cover::Layer, _) => {
                let work = trees.scratch().join(format!("work-{number}"));
                fs::create_dir(&work).at("create", &work)?;
                let upper = Upper { dir: own(&make_upper(path, trees)?), work: own(&work) };
                let lower = trees.real_backstage(path).into();
                Alteration::Overlay { lower, upper, at: path.into() }
            }
            (Cover::EmptyDir, _) => {
                let empty = trees.scratch().join("empty");
                fs::create_dir_all(&empty).at("create", &empty)?;
                bind(own(&empty), false)
            }
            (Cover::Blank | Cover::Copy { .. }, _) => {
                let blank = trees.scratch().join("blank");
                fs::write(&blank, "").at("create", &blank)?;
                bind(own(&blank), false)
            }
        })
    }
}

/// The stage takes a directory with another mode than the real one for a change.
fn make_upper(dir: &Path, trees: &Trees) -> Result<PathBuf> {
    let upper = trees.upper(dir);
    if Host.kind(&upper)? != Some(Kind::Dir) {
        dir.parent().map(|parent| make_upper(parent, trees)).transpose()?;
        let mode = stat(dir).map_or(0o755, |real| real.st_mode & 0o7777);
        fs::create_dir(&upper)
            .and_then(|()| fs::set_permissions(&upper, fs::Permissions::from_mode(mode)))
            .at("create", &upper)?;
    }
    Ok(upper)
}

pub(super) fn stat(path: &Path) -> Option<Stat> {
    Host.stat(path).ok()?
}

pub(super) fn read(path: &Path) -> Option<Version> {
    Version::of(Host.open(path).ok()??)
}
