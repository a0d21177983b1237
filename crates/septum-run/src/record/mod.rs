//! `--record` and `replay`: what a run started from, was told and did, and doing it again.

mod evidence;
mod format;
mod host;
mod input;
mod journal;
mod linked;
mod replay;
mod restore;
mod streams;
mod tape;
mod tree;
mod view;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use evidence::Evidence;
use format::{Action, Command, Entry, Start, StepResult, Stimulus, Word};
use host::Layers;
use journal::{Journal, Step};
pub use replay::{Caller, Difference, Noise, Replay, Scene, Verdict};
use septum_changes::{Layer, Stage};
use septum_jail::{Jail, JobOrder, Stdio};
use septum_policy::{Mode, Policy};
use serde_json::{Map, Value};
use streams::Streams;
use tape::Recordist;
use tree::Snapshot;
pub use view::{View, as_workload};

use crate::Launch;
use crate::authority::{Authority, Scrubber};
use crate::blueprint::Environment;
use crate::network::{Egress, tape::Tape};

/// In the run's directory. It has a limit of its own, and is not the workload's use of the disk.
pub(crate) const DIRECTORY: &str = "evidence";
/// The least room for outputs and exchanges, whatever the run's disk limit.
const ROOM: u64 = 1 << 30;

/// The recording of a run that is under way.
pub struct Recording {
    journal: Arc<Journal>,
    recordist: Arc<Recordist>,
    snapshots: OnceLock<Vec<Snapshot>>,
    serves_tools: AtomicBool,
}

/// A box that is ready for its first command.
pub(crate) struct Opening<'a> {
    pub authority: &'a Authority,
    pub jail: &'a Jail,
    pub stage: &'a Stage,
    pub network: &'a Egress,
    pub mode: Mode,
    /// Its real path, and the one that the person uses.
    pub home: [&'a PathBuf; 2],
    pub env: &'a Environment,
    /// The caches of the project's earlier runs.
    pub kept: PathBuf,
}

/// A command that is being recorded.
pub(crate) struct CommandTake {
    step: Step,
    streams: Streams,
    killed: bool,
}

/// A tool call that is being recorded.
pub struct CallTake(Step);

/// What a tool call came to, as a replay compares it.
pub struct CallResult {
    pub failed: bool,
    pub cancelled: bool,
    pub outputs: Vec<(&'static str, String)>,
}

impl Recording {
    /// `None` unless the policy asks for one.
    pub(crate) fn prepare(policy: &Policy, run: &Path) -> io::Result<Option<Self>> {
        if !policy.run.record {
            return Ok(None);
        }
        let room = policy.limits.disk.map_or(4 * ROOM, |size| size.0.max(ROOM));
        let evidence = Evidence::create(run, Scrubber::new(policy).known(), room)?;
        let journal = Arc::new(Journal::new(evidence));
        let recordist = Arc::new(Recordist::new(journal.clone()));
        Ok(Some(Self {
            journal,
            recordist,
            snapshots: OnceLock::new(),
            serves_tools: false.into(),
        }))
    }

    pub(crate) fn tape(&self) -> Tape {
        Tape::Record(self.recordist.clone())
    }

    /// Keeps the starting trees and all else that a replay's box is made from.
    pub(crate) fn begin(&self, opening: Opening) -> io::Result<()> {
        let evidence = &self.journal.evidence;
        self.journal.attach(opening.authority.clone());
        let latest = opening.kept.with_file_name("latest-recording");
        let earlier = Evidence::of(&latest);
        let take = |layer: Layer| {
            let view = View::new(opening.jail.root(), &layer.tree.real)?;
            let (layers, mut snapshot) =
                (Layers::of(layer), Snapshot::take(view, evidence, &earlier)?);
            snapshot.layers = layers;
            Ok(snapshot)
        };
        let trees = opening.stage.layers().filter(|layer| layer.tree.survey.is_some());
        let snapshots = trees.map(take).collect::<io::Result<Vec<_>>>()?;
        linked::copy(&opening.kept, &evidence.kept())?;
        // Only a saving depends on this link.
        let _ = std::fs::remove_file(&latest);
        let _ = evidence.run().map(|run| std::os::unix::fs::symlink(run, &latest));

        let mut policy = Policy::clone(opening.authority.policy());
        (policy.run.mode, policy.audit.witness) = (Some(opening.mode), None);
        self.journal.write(&Entry::Start(Box::new(Start {
            policy,
            cwd: std::env::current_dir().ok().map(Word::new),
            home: opening.home.map(Word::new),
            search_path: std::env::var_os("PATH").map(Word::new),
            env: Word::pairs(opening.env.iter()),
            stand_ins: opening.network.stand_ins(),
            trees: snapshots.iter().map(|it| (Word::new(it.root()), it.digest.clone())).collect(),
        })))?;
        self.snapshots.get_or_init(|| snapshots);
        Ok(())
    }

    /// From now on the steps are tool calls; the commands that this process starts are part of them.
    pub fn serve_tools(&self, wrap: Option<&[String]>) -> io::Result<()> {
        self.serves_tools.store(true, Ordering::Relaxed);
        self.journal.write(&Entry::Server { wrap: wrap.map(<[_]>::to_vec) })
    }

    /// What this process starts from now on, such as the last step's check, is a step again.
    pub fn stop_serving(&self) {
        self.serves_tools.store(false, Ordering::Relaxed);
    }

    pub fn call(&self, tool: &str, arguments: &Map<String, Value>) -> CallTake {
        CallTake(
            self.journal.step(Action::Call { tool: tool.into(), arguments: arguments.clone() }),
        )
    }

    /// Puts itself between a command and its streams. `client` is the connection that asked for it.
    pub(crate) fn command(
        &self,
        client: BorrowedFd,
        launch: &Launch,
        umask: u32,
        stdio: &mut Stdio,
        jail: &Jail,
    ) -> io::Result<Option<CommandTake>> {
        let is_ours =
            rustix::net::sockopt::socket_peercred(client)?.pid == rustix::process::getpid();
        if is_ours && self.serves_tools.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let open_pty = || jail.open_pty().map_err(io::Error::other);
        let streams = Streams::interpose(&self.journal, stdio, open_pty)?;
        let step = self.journal.step(Action::Command(Command {
            argv: launch.argv.iter().map(Word::new).collect(),
            cwd: launch.cwd.as_ref().map(|cwd| Word::new(&cwd.0)),
            env: Word::pairs(launch.env.iter().map(|(name, value)| (name, value))),
            network: launch.network.clone(),
            umask,
            streams: streams.wires,
            terminal: streams.screen,
        }));
        Ok(Some(CommandTake { step, streams, killed: false }))
    }

    /// Notes what the run changed. The box must be dead, and the gate must not have run.
    pub(crate) fn end(&self) -> io::Result<()> {
        self.recordist.close();
        self.journal.settle()?;
        let snapshots = self.snapshots.get().map(Vec::as_slice).unwrap_or_default();
        let changes = tree::changes(snapshots, &self.journal.evidence)?;
        self.journal.write(&Entry::Finish { changes })
    }
}

impl CommandTake {
    pub(crate) fn ordered(&mut self, order: &JobOrder) {
        match *order {
            JobOrder::Signal { signal, group } => {
                self.streams.inputs.note(Stimulus::Signal { signal, group })
            }
            JobOrder::Kill => self.killed = true,
            _ => {}
        }
    }

    /// Returns once all that the command printed has been passed on.
    pub(crate) fn end(self, status: u8, cut_short: bool) {
        self.step.end(self.streams.end(status, cut_short || self.killed));
    }
}

impl CallTake {
    pub fn end(self, result: CallResult) {
        let evidence = &self.0.journal.evidence;
        let keep =
            |(name, text): &(&str, String)| Ok(((*name).into(), evidence.put(text.as_bytes())?));
        let outputs: io::Result<_> = result.outputs.iter().map(keep).collect();
        let (status, cut_short) = (result.failed.into(), result.cancelled);
        self.0.end(outputs.map(|outputs| StepResult { status, cut_short, outputs, input: None }));
    }
}
