//! From a command line to a box that is ready for its first command.

mod records;
mod trees;

use std::ffi::OsString;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use septum_changes::{Gate, TreeKind};
use septum_jail::{Identity, Plan, Shell};
use septum_policy::{Mode, Policy};
use septum_project::{HomeFile, Project};
use serde_json::json;

use super::finish::{CGROUPS, abandon};
use super::monitor::{Alarm, Bells, Monitor};
use super::{Run, Shared, recover, threads};
use crate::authority::Scrubber;
use crate::blueprint::{self, Layout, Site};
use crate::config::{self, AgentState, Sources};
use crate::error::{At, Result};
use crate::limits::{Cgroup, Disk, Limits, Watchdog};
use crate::live::{self, Live};
use crate::network::{self, Egress};
use crate::record::{Opening, Recording, Scene};
use crate::scratch::Scratch;
use crate::store::{RunDir, Store};
use crate::{Launch, control, terminal};

/// What a run is to be. The project is the one around the current directory.
#[derive(Default)]
pub struct Setup {
    /// The policy's last layer.
    pub flags: Policy,
    pub policy_file: Option<PathBuf>,
    /// Empty for a run that stays up.
    pub command: Vec<OsString>,
    pub stays_up: bool,
    /// The `septum` binary, where that is not this program.
    pub septum: Option<PathBuf>,
    /// The state directory, where that is not the usual one.
    pub store: Option<Store>,
    /// Makes the run a replay, to which the current directory and the layers of policy are nothing.
    pub scene: Option<Scene>,
    /// An init that was started before the process had a second thread.
    pub shell: Option<Shell>,
    /// Lets a test leave a layer out, to show that the probe notices.
    #[doc(hidden)]
    pub edit_plan: Option<fn(&mut Plan)>,
}

/// What is known before anything is written.
struct Ground {
    identity: Identity,
    home: PathBuf,
    home_as_given: PathBuf,
    project: Project,
    policy: Arc<Policy>,
    mode: Mode,
    septum: PathBuf,
}

impl Run {
    /// Builds the box. The process must still have one thread, which must outlive the run.
    /// `remark` gets what the person should know.
    pub fn begin(mut setup: Setup, remark: &dyn Fn(&str)) -> Result<Self> {
        // First, so that init makes its namespaces while the rest is worked out.
        let mut shell = setup.shell.take().map_or_else(Shell::new, Ok)?;
        let store = setup.store.take().map_or_else(Store::open, Ok)?;
        let scene = setup.scene.as_ref();
        let [home, home_as_given] = scene.map_or_else(own_home, |scene| scene.home.clone());
        let layout =
            blueprint::begin(&mut shell, &home, scene.map_or(store.root(), |scene| &scene.state))?;
        recover(&store, remark)?;

        let septum = setup.septum.take().unwrap_or("/proc/self/exe".into());
        if let Some(scene) = &setup.scene {
            let policy = Arc::new(scene.policy.clone());
            let project =
                Project { root: scene.trees[0].1.clone(), git_dir: None, points_astray: false };
            let (identity, mode) = (shell.identity(), policy.run.mode.unwrap_or_default());
            let ground = Ground { identity, home, home_as_given, project, policy, mode, septum };
            let command = Launch { cwd: scene.cwd.clone().map(Into::into), ..Launch::default() };
            return ground.start((shell, layout), &store, Vec::new(), command, &setup);
        }

        let cwd = std::env::current_dir().during("find the current directory")?;
        let project = Project::discover(&cwd, &home)?;

        let words: Vec<String> =
            setup.command.iter().map(|word| word.to_string_lossy().into()).collect();
        let (flags, file) = (std::mem::take(&mut setup.flags), setup.policy_file.as_deref());
        let sources = Sources {
            flags,
            file,
            project: &project.root,
            home: &home,
            command: &words,
            septum: &septum,
        };
        let loaded = config::load(sources, &store)?;
        let files = &loaded.policy.files;
        let of_git = project.remarks(files.read.iter().chain(&files.write));
        of_git.iter().chain(&loaded.remarks).for_each(|text| remark(text));

        let beside_a_person =
            [rustix::stdio::stdin(), rustix::stdio::stdout()].iter().all(rustix::termios::isatty);
        // Only a stage can keep back changes that exceed a budget.
        let is_free = !Gate::limits_drift(&loaded.policy);
        let default = if loaded.agent.is_some() && beside_a_person && is_free {
            Mode::Live
        } else {
            Mode::Staged
        };
        let mode = loaded.policy.run.mode.unwrap_or(default);
        // Arguments need not be text, so the originals stand unless a profile has added some.
        let argv = match loaded.command == words {
            true => std::mem::take(&mut setup.command),
            false => loaded.command.iter().map(Into::into).collect(),
        };
        let command = Launch { argv, cwd: Some(cwd.into()), ..Launch::default() };

        let mut words = loaded.command;
        Scrubber::new(&loaded.policy).scrub_args(&mut words);
        let (identity, policy) = (shell.identity(), Arc::new(loaded.policy));
        let ground = Ground { identity, home, home_as_given, project, policy, mode, septum };
        ground.start((shell, layout), &store, words, command, &setup)
    }
}

/// The home's real path, and the name that the caller knows it by.
fn own_home() -> [PathBuf; 2] {
    let given = std::env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some());
    let given: PathBuf = given.unwrap_or("/home/user".into()).components().collect();
    [given.canonicalize().unwrap_or_else(|_| given.clone()), given]
}

impl Ground {
    fn start(
        self,
        begun: (Shell, Layout),
        store: &Store,
        words: Vec<String>,
        command: Launch,
        setup: &Setup,
    ) -> Result<Run> {
        let dir = store.create_run(&self.project.root, self.policy.run.name.as_deref(), words)?;
        let (id, is_plain) = (dir.id().to_owned(), self.is_plain(setup));
        let started = self.build(begun, dir, setup).and_then(|shared| {
            shared.watch_live_trees()?;
            if !is_plain {
                shared.start_monitor();
            }
            Ok(Run { shared, command })
        });
        started.inspect_err(|error| abandon(store, &id, error))
    }

    /// Whether the run is just one command on a stage, for which a start can take short cuts.
    fn is_plain(&self, setup: &Setup) -> bool {
        !(setup.stays_up
            || setup.scene.is_some()
            || self.mode == Mode::Live
            || self.policy.run.record)
    }

    fn build(
        self,
        (shell, layout): (Shell, Layout),
        dir: RunDir,
        setup: &Setup,
    ) -> Result<Arc<Shared>> {
        let (store, policy) = (dir.store(), &self.policy);
        let project_dir = store.project_dir(&self.project.root)?;
        let scratch = Scratch::new(
            dir.path(),
            &project_dir,
            blueprint::beside(&self.project.root, &self.home),
        );
        let scene = setup.scene.as_ref();
        let stage = self.stage(&dir, project_dir.clone(), &scratch, scene)?;
        let recording = Recording::prepare(policy, dir.path()).during("start the recording")?;
        let tape = recording.as_ref().map(Recording::tape).or(scene.map(|it| it.tape.clone()));
        let (network, furnishings) =
            network::prepare(policy, dir.path(), setup.stays_up, tape.unwrap_or_default())?;

        let mut limits = Limits::new(policy, store.root());
        let cgroup = Cgroup::locate(dir.id(), shell.pid(), &mut limits);
        let (home_files, mut agent_state) = self.home_files(store, &stage, &scratch, &network)?;
        agent_state.discard = self.mode == Mode::Discard;
        agent_state.save(&dir)?;
        let site = Site {
            layout,
            identity: self.identity,
            home: &self.home,
            home_as_given: &self.home_as_given,
            project: &self.project.root,
            project_dir: &project_dir,
            state: scene.map_or(store.root(), |scene| &scene.state),
            scene,
            policy,
            stage: &stage,
            run: dir.path(),
            scratch: &scratch,
            home_files,
            furnishings: &furnishings,
        };
        let mut plan = blueprint::plan(site, &limits, cgroup.as_ref())?;
        setup.edit_plan.inspect(|edit| edit(&mut plan));
        if let Some(cgroup) = &cgroup {
            dir.update(|meta| {
                drop(meta.notes.insert(CGROUPS.into(), json!(cgroup.directories())))
            })?;
        }
        let joined =
            cgroup.as_ref().map(|cgroup| cgroup.create(&limits)).transpose()?.unwrap_or_default();

        let (alarm, terminals) = (Arc::new(Alarm::new()?), Arc::<Bells>::default());
        let (jail, opened) = shell.build(plan, &joined, || -> Result<_> {
            network.furnish()?;
            let mut env =
                blueprint::environment(policy, &self.project, &self.home_as_given, dir.id());
            env.extend(furnishings.env.iter().map(|(name, value)| (name.into(), value.into())));
            scene.inspect(|scene| env.clone_from(&scene.env));
            let listener = control::with_address(dir.path(), UnixListener::bind)
                .at("listen in", dir.path())?;
            let start = self.describe(&dir, &limits, cgroup.as_ref())?;
            let records = self.open_records(&dir, &start, &alarm, &terminals)?;
            let signals = terminal::catch_signals()?;
            threads::prepare()?;
            Ok((records, env, listener, signals))
        })?;
        let ((log, authority), env, listener, signals) = opened?;
        // A single command hears of a failure by itself, and loses no time over the question.
        if !self.is_plain(setup) {
            jail.check()?;
        }
        let (identity, home, run) = (self.identity, self.home.clone(), dir.path().to_owned());
        let site = live::Site { identity, policy: policy.clone(), home, run, project_dir };
        let covers = Live::start(site, &jail, &stage)?;
        if let Some(recording) = &recording {
            let (home, kept) = ([&self.home, &self.home_as_given], scratch.kept());
            let opening = Opening {
                authority: &authority,
                jail: &jail,
                stage: &stage,
                network: &network,
                mode: self.mode,
                home,
                env: &env,
                kept,
            };
            recording.begin(opening).during("record the starting tree")?;
        }

        let live = stage.layers().filter(|layer| matches!(layer.tree.kind, TreeKind::Live));
        let written =
            [dir.path().to_owned()].into_iter().chain(live.map(|layer| layer.tree.real.clone()));
        let shared = Arc::new(Shared {
            watchdog: Mutex::new(Watchdog::new(limits, Disk::new(written))),
            monitor: Monitor::new(listener),
            tidied: Once::new(),
            signals,
            project: self.project.root,
            mode: self.mode,
            stays_up: setup.stays_up,
            attached: Mutex::default(),
            agent_state: Mutex::new(agent_state),
            hold: Mutex::default(),
            gate: Mutex::default(),
            refusals: Mutex::default(),
            mourners: Mutex::default(),
            dir,
            log,
            authority,
            stage,
            live: covers,
            scratch,
            env,
            network,
            recording,
            limits,
            cgroup,
            jail,
            alarm,
            terminals,
        });
        *shared.attached.lock() =
            Some(shared.attach_network(shared.jail.network(), shared.authority.run())?);
        Ok(shared)
    }

    /// The person's settings without their credentials, and an agent's first state.
    fn home_files(
        &self,
        store: &Store,
        stage: &septum_changes::Stage,
        scratch: &Scratch,
        network: &Egress,
    ) -> Result<(Vec<HomeFile>, AgentState)> {
        let root = &self.project.root;
        let mut surveys = stage.trees().iter().filter_map(|tree| tree.survey.as_ref());
        let staged = surveys.find(|survey| survey.root == *root && !stage.is_live());
        let mut files =
            septum_project::home_settings(&self.home, root, staged, &|name| std::env::var_os(name));
        let kept = scratch.kept().join(Scratch::HOME);
        let (seeds, state) =
            config::seeds(&self.policy, store, &self.home, &kept, &network.stand_ins())?;
        files.extend(seeds.into_iter().map(|seed| HomeFile {
            path: seed.path,
            bytes: seed.bytes,
            mode: 0o600,
        }));
        Ok((files, state))
    }
}
