//! Executes a recording again, in a box that is made from its evidence alone.

mod causes;
mod command;
mod compare;
mod noise;
mod perform;
mod script;
mod workspace;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use compare::Difference;
use compare::Judge;
pub use noise::Noise;
use parking_lot::Mutex;
use script::Script;
use septum_jail::Shell;
use septum_policy::{Mode, Policy};
use serde::Serialize;
use serde_json::{Map, Value};
use workspace::Workspace;

use super::evidence::Evidence;
use super::format::{Part, Start, Word};
use super::tape::{Playback, Progress};
use super::tree::{self, Snapshot};
use super::{CallResult, View, linked, restore};
use crate::blueprint::Environment;
use crate::error::{At, Error, Result};
use crate::network::tape::Tape;
use crate::store::{RunDir, Store};
use crate::{Run, Setup};

/// Makes a recorded tool call again, and gives up when the flag is set.
pub type Caller<'a> = &'a (dyn Fn(&str, &Map<String, Value>, Arc<AtomicBool>) -> CallResult + Sync);

/// One replay. Dropping it removes its copy of the tree, so finish its [`Run`] first.
pub struct Replay {
    id: String,
    script: Script,
    /// The notes that come with a difference.
    causes: Vec<String>,
    evidence: Evidence,
    playback: Arc<Playback>,
    snapshots: Vec<Snapshot>,
    workspace: Workspace,
}

/// How a replay went. Its text is the workload's: escape it where it is shown.
#[derive(Debug, Serialize)]
pub struct Verdict {
    pub run_id: String,
    pub same: bool,
    /// How many the recording has.
    pub steps: usize,
    pub http_exchanges: usize,
    pub difference: Option<Difference>,
    /// What differed and does not count, and what may explain a difference that does.
    pub notes: Vec<String>,
}

/// What a replay's box is made from, in place of the current directory and the layers of policy.
pub struct Scene {
    pub(crate) policy: Policy,
    /// Each tree's copy, and where the box has it. The project is first.
    pub(crate) trees: Vec<(PathBuf, PathBuf)>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) home: [PathBuf; 2],
    pub(crate) search_path: Option<OsString>,
    pub(crate) env: Environment,
    pub(crate) tape: Tape,
    /// The person's own state directory, which the box must not see.
    pub(crate) state: PathBuf,
}

impl Replay {
    /// Checks the recording, and builds its box as [`Run::begin`] does. That run has a state
    /// directory of its own, so no other command ever finds it.
    pub fn begin(recorded: &RunDir, septum: Option<PathBuf>) -> Result<(Self, Run)> {
        let evidence = Evidence::of(recorded.path());
        let mut script = Script::read(recorded, &evidence)?;
        let start = script.start.take().ok_or_else(|| Error::Refused("no recording".into()))?;
        let check = |digest: &str| evidence.read_into(digest, io::sink());
        script.exchanges.iter().try_for_each(|it| check(&it.track)).during("read the recording")?;
        let state =
            Mutex::new(Progress { unused: script.exchanges.clone(), ..Progress::default() });
        let stand_ins = start.stand_ins.clone();
        let playback = Arc::new(Playback { evidence: evidence.clone(), stand_ins, state });

        // Restoring the trees takes threads.
        let shell = Some(Shell::new()?);
        let workspace = Workspace::new(recorded.store())?;
        let store = Store::at(&workspace.state())?;
        let (mut trees, mut listings) = (Vec::new(), Vec::new());
        for (number, (root, digest)) in start.trees.iter().enumerate() {
            let copy = workspace.tree(number);
            listings
                .push(restore::tree(&evidence, digest, &copy).during("restore the starting tree")?);
            trees.push((copy, root.path()));
        }
        let (_, project) =
            trees.first().ok_or_else(|| Error::Refused("the recording has no tree".into()))?;
        let kept = store.project_dir(project)?.join("kept");
        linked::copy(&evidence.kept(), &kept).during("restore the caches")?;
        let scene = Scene {
            policy: policy(&start, &trees),
            trees,
            cwd: start.cwd.as_ref().map(Word::path),
            home: start.home.each_ref().map(Word::path),
            search_path: start.search_path.as_ref().map(Word::os),
            env: start.env.iter().map(|(name, value)| (name.os(), value.os())).collect(),
            tape: Tape::Replay(playback.clone()),
            state: recorded.store().root().to_owned(),
        };
        let (store, scene) = (Some(store), Some(scene));
        let run = Run::begin(
            Setup { stays_up: true, septum, store, scene, shell, ..Setup::default() },
            &|_| {},
        )?;
        let open = |((root, digest), parts): (&(Word, String), Vec<Part>)| {
            Snapshot::restored(View::new(run.box_root(), &root.path())?, parts, digest.clone())
        };
        let snapshots = start.trees.iter().zip(listings).map(open).collect::<io::Result<_>>();
        match snapshots.during("restore the tree") {
            Ok(snapshots) => {
                let (id, causes) = (recorded.id().to_owned(), causes::notes(&start, &script));
                Ok((Self { id, script, causes, evidence, playback, snapshots, workspace }, run))
            }
            Err(error) => run.finish(Ok(0)).and(Err(error)),
        }
    }

    /// `Some` if the run served MCP, with the server that it wrapped.
    pub fn server(&self) -> Option<Option<&[String]>> {
        self.script.server.as_ref().map(Option::as_deref)
    }

    /// Takes the steps up to the first that differs. `caller` is needed if there was a server.
    pub fn perform(&self, run: &Run, noise: &Noise, caller: Option<Caller>) -> Result<Verdict> {
        let mut judge = Judge::new(noise, &self.evidence);
        let difference = perform::all(self, run, &mut judge, caller);
        if run.was_stopped() {
            return Err(Error::Refused("the replay was interrupted".into()));
        }
        let difference = difference?;
        let (steps, http_exchanges) = (self.script.steps.len(), self.script.exchanges.len());
        let (run_id, same, notes) = (self.id.clone(), difference.is_none(), judge.notes());
        Ok(Verdict { run_id, same, steps, http_exchanges, difference, notes })
    }

    /// Compares what is left once every step was the same, and the box is dead.
    pub fn conclude(&self, mut verdict: Verdict, noise: &Noise) -> Result<Verdict> {
        let mut judge = Judge::new(noise, &self.evidence);
        if verdict.same {
            let mut compare = || {
                let now = Evidence::create(&self.workspace.state(), Vec::new(), u64::MAX)?;
                let changes = tree::changes(&self.snapshots, &now)?;
                judge.changes(self.script.changes.as_deref().unwrap_or_default(), &changes, &now)
            };
            verdict.difference = compare().during("compare the changes")?;
        }
        let finished = verdict.same;
        let requests = judge.requests(&self.playback.state.lock(), finished);
        verdict.difference = verdict.difference.or(requests);
        verdict.same = verdict.difference.is_none();
        verdict.notes.extend(judge.notes());
        verdict.notes.extend(self.causes.iter().filter(|_| !verdict.same).cloned());
        Ok(verdict)
    }
}

impl Scene {
    /// Where the box has the tree that the host has at `real`.
    pub(crate) fn place<'a>(scene: Option<&'a Self>, real: &'a Path) -> &'a Path {
        let mut trees = scene.into_iter().flat_map(|scene| &scene.trees);
        trees.find(|(copy, _)| copy == real).map_or(real, |(_, place)| place)
    }
}

/// The recorded policy, with nothing left in it that reaches the host.
fn policy(start: &Start, trees: &[(PathBuf, PathBuf)]) -> Policy {
    let mut policy = start.policy.clone();
    policy.files.write = trees.iter().skip(1).map(|(copy, _)| copy.clone()).collect();
    // Each step has a time limit that follows from the recording.
    (policy.limits.timeout, policy.ceilings.timeout) = (None, None);
    (policy.run.record, policy.audit.witness) = (false, None);
    policy.run.mode = policy.run.mode.max(Some(Mode::Staged));
    policy.network.publish.clear();
    policy.network.sockets.clear();
    policy
}
