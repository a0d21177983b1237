//! The live trees of a run, as last surveyed, and the names that their entries have elsewhere.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;
use septum_changes::{Stage, TreeKind};
use septum_jail::{Identity, landlock_abi};
use septum_policy::{PathSet, Policy};
use septum_project::{Host, Secret, Survey, SurveyOptions, is_dependency};

use crate::blueprint;
use crate::error::{At, Result};

/// The run's directory, backstage.
pub(crate) const RUN: &str = "run";
/// In the run's directory: what covers are made of.
pub(super) const SCRATCH: &str = "covers";
/// From this version on, Landlock keeps the box from the host's sockets.
const GUARDS_SOCKETS: u32 = 9;

/// All paths are real.
pub(crate) struct Site {
    pub identity: Identity,
    pub policy: Arc<Policy>,
    pub home: PathBuf,
    pub run: PathBuf,
    pub project_dir: PathBuf,
}

pub(super) struct Trees {
    pub site: Site,
    /// The project's comes first.
    pub surveys: Vec<Survey>,
    uppers: Vec<PathBuf>,
    /// The secrets that the stage knows of, and so can put the real values back in.
    restorable: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Concealment {
    StandIns,
    Hidden,
}

/// Where a live tree is mounted a second time, without its covers.
pub(crate) fn backstage_name(number: usize) -> PathBuf {
    format!("tree{number}").into()
}

impl Trees {
    pub fn new(site: Site, stage: &Stage) -> Result<Self> {
        let live = stage.layers().filter(|layer| layer.tree.kind == TreeKind::Live);
        let (surveys, uppers): (Vec<_>, _) =
            live.filter_map(|layer| Some((layer.tree.survey.clone()?, layer.upper))).unzip();
        let secrets = |survey: &Survey| -> Vec<_> {
            survey.secrets.iter().map(|secret| survey.root.join(&secret.path)).collect()
        };
        let restorable = surveys.iter().flat_map(secrets).collect();
        let trees = Self { site, surveys, uppers, restorable };
        std::fs::create_dir_all(trees.copies()).at("create", &trees.copies())?;
        Ok(trees)
    }

    pub fn survey_again(&mut self) -> Result<()> {
        let Site { identity, policy, project_dir, .. } = &self.site;
        let nothing = PathSet::default();
        for (number, survey) in self.surveys.iter_mut().enumerate() {
            let hide = if number == 0 { &policy.files.hide } else { &nothing };
            let owner = blueprint::owner(*identity, &survey.root)?;
            let options = SurveyOptions { state_dir: project_dir, hide, owner };
            *survey = septum_project::survey(&survey.root, &options)?;
        }
        Ok(())
    }

    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.surveys.iter().map(|survey| survey.root.as_path())
    }

    /// The number of the tree that holds `path`, and the path within it.
    pub fn locate<'a>(&self, path: &'a Path) -> Option<(usize, &'a Path)> {
        let within = |(number, root)| Some((number, path.strip_prefix::<&Path>(root).ok()?));
        self.roots().enumerate().find_map(within)
    }

    pub fn protected(&self) -> BTreeSet<PathBuf> {
        septum_project::protected_paths(&self.surveys, &self.site.home)
    }

    pub fn git_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.surveys.iter().flat_map(|it| it.git_dirs.iter().map(|dir| it.root.join(dir)))
    }

    /// Whether `changes.protect` covers `path`.
    pub fn is_ruled(&self, path: &Path) -> bool {
        self.matches(&self.site.policy.changes.protect, path)
    }

    /// Whether a change at `path` calls for a new survey.
    pub fn is_affected_by(&self, path: &Path) -> bool {
        self.locate(path).is_some_and(|(number, rel)| self.surveys[number].is_affected_by(rel))
            || self.matches(&self.site.policy.files.hide, path)
            || path.extension().is_some_and(|extension| extension == "sock")
    }

    pub fn secret(&self, path: &Path) -> Option<&Secret> {
        self.locate(path).and_then(|(number, rel)| self.surveys[number].secret(rel))
    }

    pub fn is_hidden(&self, path: &Path) -> bool {
        self.locate(path).is_some_and(|(number, rel)| self.surveys[number].is_hidden(rel))
    }

    /// Whether an edit to the box's version of `path` can be applied later.
    pub fn takes_edits(&self, path: &Path) -> bool {
        self.secret(path).is_none() || self.restorable.contains(path)
    }

    /// What the box must not have as it is. Once the run is under way, a FIFO, a directory that
    /// cannot be searched and whatever turns up in dependencies are the box's own work.
    pub fn concealed(&self, at_start: bool) -> Vec<(PathBuf, Concealment)> {
        let mut concealed = Vec::new();
        for survey in &self.surveys {
            let full = |rel: &PathBuf| survey.root.join(rel);
            let secrets = survey.secrets.iter().map(|secret| &secret.path);
            let secrets = secrets.filter(|rel| at_start || !is_dependency(rel));
            concealed.extend(secrets.map(|rel| (full(rel), Concealment::StandIns)));
            let hide = &self.site.policy.files.hide;
            let hidden = survey.hidden.iter().map(full);
            let hidden = hidden.filter(|path| at_start || self.matches(hide, path));
            let channels = survey.channels.iter().map(full).filter(|path| match file_type(path) {
                Some(FileType::Socket) => landlock_abi() < GUARDS_SOCKETS && is_bound_on_host(path),
                _ => at_start,
            });
            concealed.extend(hidden.chain(channels).map(|path| (path, Concealment::Hidden)));
        }
        concealed
    }

    /// The name of a tree's real entry for [`septum_jail::Jail::alter`].
    pub fn real_backstage(&self, path: &Path) -> PathBuf {
        self.locate(path).map(|(number, rel)| backstage_name(number).join(rel)).unwrap_or_default()
    }

    /// The same for a path in the run's directory.
    pub fn own_backstage(&self, path: &Path) -> PathBuf {
        Path::new(RUN).join(path.strip_prefix(&self.site.run).unwrap_or(path))
    }

    /// Where the stage keeps the box's version of `path`.
    pub fn upper(&self, path: &Path) -> PathBuf {
        self.locate(path).map(|(number, rel)| self.uppers[number].join(rel)).unwrap_or_default()
    }

    pub fn scratch(&self) -> PathBuf {
        self.site.run.join(SCRATCH)
    }

    pub fn copies(&self) -> PathBuf {
        self.scratch().join("copies")
    }

    fn matches(&self, patterns: &PathSet, path: &Path) -> bool {
        !patterns.is_empty()
            && self.locate(path).is_some_and(|(number, rel)| number == 0 && patterns.contains(rel))
    }
}

fn file_type(path: &Path) -> Option<FileType> {
    Host.stat(path).ok()?.map(|stat| FileType::from_raw_mode(stat.st_mode))
}

/// The kernel lists a socket under the path that it was bound to, which may be a relative one.
fn is_bound_on_host(socket: &Path) -> bool {
    let name = socket.file_name().unwrap_or_default().as_bytes();
    std::fs::read("/proc/net/unix")
        .map_or(true, |table| table.split(|&byte| byte == b'\n').any(|line| line.ends_with(name)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_socket_is_the_hosts_while_the_host_listens() -> std::io::Result<()> {
        let dir = tempfile::tempdir()?;
        let path = dir.path().join(format!("live-{}.sock", std::process::id()));
        let listener = std::os::unix::net::UnixListener::bind(&path)?;
        assert!(super::is_bound_on_host(&path));
        drop(listener);
        assert!(!super::is_bound_on_host(&path));
        Ok(())
    }
}
