//! What outlasts a run of the state in its home.
//!
//! The terms are written in the run's directory, so that they can be met after a crash too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::logins::Login;
use super::{Error, agent_settings, disk};
use crate::scratch::Scratch;
use crate::store::RunDir;

#[derive(Default, Serialize, Deserialize)]
pub struct AgentState {
    /// Of a run that drops its changes, only the refresh of a login is kept.
    pub(crate) discard: bool,
    pub(crate) keep: Vec<PathBuf>,
    pub(super) logins: Vec<Login>,
    /// What each settings file got from the host and the policy.
    pub(super) given: BTreeMap<PathBuf, Value>,
}

impl AgentState {
    pub(crate) fn load(run: &RunDir) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(run.path().join(Scratch::TERMS)).ok()?).ok()
    }

    /// Costs nothing for a policy without state.
    pub(crate) fn save(&self, run: &RunDir) -> Result<(), Error> {
        if self.keep.is_empty() && self.logins.is_empty() {
            return Ok(());
        }
        let path = run.path().join(Scratch::TERMS);
        disk::replace(&path, &serde_json::to_vec(self).map_err(Error::io("write", &path))?)
    }

    /// `home` is the upper layer of the box's.
    pub(crate) fn publish_logins(
        &mut self,
        run: &RunDir,
        home: &Path,
        box_is_dead: bool,
    ) -> Result<(), Error> {
        let before = self.logins.clone();
        for login in &mut self.logins {
            login.publish(run.store(), home, self.discard, box_is_dead)?;
        }
        if self.logins == before { Ok(()) } else { self.save(run) }
    }

    /// Publishes the logins, and leaves in `home` only what is the project's own to keep. The box
    /// must be dead.
    pub(crate) fn settle(&mut self, run: &RunDir, home: &Path) -> Result<(), Error> {
        self.publish_logins(run, home, true)?;
        let logins = std::mem::take(&mut self.logins);
        if !logins.is_empty() {
            // Or, after a crash, their removal would pass for a logout.
            disk::remove(&run.path().join(Scratch::TERMS))?;
            self.save(run)?;
        }
        for Login { path, .. } in logins {
            if disk::unlinked(home, &path).is_some_and(|(_, found)| !found.is_dir()) {
                disk::remove(&home.join(path))?;
            }
        }
        for (path, given) in &self.given {
            // A file that cannot be rewritten is kept whole.
            let _ = agent_settings::reduce(home, path, given);
        }
        Ok(())
    }
}
