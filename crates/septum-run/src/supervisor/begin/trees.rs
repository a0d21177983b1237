//! Which directories a run may change.

use std::path::{Path, PathBuf};

use septum_changes::{Places, Stage, Tree, TreeKind};
use septum_policy::{Mode, PathSet};
use septum_project::SurveyOptions;

use super::Ground;
use crate::blueprint;
use crate::error::{Error, Result};
use crate::record::Scene;
use crate::scratch::{Scratch, TMP};
use crate::store::RunDir;

impl Ground {
    /// The trees that the workload may change, each surveyed for secrets.
    pub(super) fn stage(
        &self,
        dir: &RunDir,
        project_dir: PathBuf,
        scratch: &Scratch,
        scene: Option<&Scene>,
    ) -> Result<Stage> {
        let root = scene.map_or(&self.project.root, |scene| &scene.trees[0].0);
        let state = dir.store().root();
        let mut reals = vec![root.clone()];
        let mut further: Vec<&PathBuf> =
            self.project.git_dir.iter().chain(&self.policy.files.write).collect();
        further.sort();
        for path in further {
            if !reals.iter().any(|real| path.starts_with(real)) {
                reals.push(path.clone());
            }
        }
        let mut trees = Vec::new();
        for real in reals {
            self.check_writable(&real, state)?;
            let nothing = PathSet::default();
            let hide = if real == *root { &self.policy.files.hide } else { &nothing };
            let owner = blueprint::owner(self.identity, &real)?;
            let survey = septum_project::survey(
                &real,
                &SurveyOptions { state_dir: &project_dir, hide, owner },
            )?;
            if let Some(mount) = survey.mounts.first().filter(|_| self.mode != Mode::Live) {
                return Err(Error::Refused(format!(
                    "cannot stage {}: a filesystem is mounted at {}, and the kernel cannot stage across \
                     mounts. Unmount it, or run with --live.",
                    real.display(),
                    mount.display()
                )));
            }
            let kind = if self.mode == Mode::Live { TreeKind::Live } else { TreeKind::Staged };
            trees.push(Tree { real, kind, survey: Some(survey) });
        }
        for (real, corner) in
            [(Some(self.home.as_path()), Scratch::HOME), (scratch.beside(), Scratch::BESIDE)]
        {
            let kind = TreeKind::Kept { upper: scratch.written(corner) };
            // Nothing that a replay leaves is offered to the host.
            trees.extend(real.filter(|_| scene.is_none()).map(|real| Tree {
                real: real.to_owned(),
                kind,
                survey: None,
            }));
        }
        if scene.is_none() && trees.iter().all(|tree| tree.real != Path::new(TMP)) {
            let kind = TreeKind::Kept { upper: dir.path().join("tmp") };
            trees.push(Tree { real: TMP.into(), kind, survey: None });
        }
        let places = Places {
            state: state.to_owned(),
            project: project_dir,
            run: dir.path().to_owned(),
            home: self.home.clone(),
        };
        Ok(Stage::prepare(places, trees)?)
    }

    fn check_writable(&self, tree: &Path, state: &Path) -> Result<()> {
        let objection = if !tree.is_dir() {
            "it is not a directory. Name one that exists"
        } else if self.home.starts_with(tree) {
            "it takes in the whole home directory. Name the directories that the command needs"
        } else if state.starts_with(tree) || tree.starts_with(state) {
            "Septum's own state lies there. Point SEPTUM_HOME elsewhere"
        } else if tree != self.project.root && self.project.root.starts_with(tree) {
            "it contains the project. Name its other directories, or run from there"
        } else {
            return Ok(());
        };
        Err(Error::Refused(format!("cannot make {} writable: {objection}.", tree.display())))
    }
}
