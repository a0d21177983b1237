//! The policy of a run, from its layers on disk.

mod agent_home;
mod agent_settings;
mod agent_state;
mod disk;
mod ecosystems;
mod finish;
mod logins;
mod profile;
mod registries;
mod trust;

use std::path::{Path, PathBuf};
use std::{env, io};

use septum_policy::{FileError, Policy};

use crate::store::Store;
pub use agent_home::{Seed, seeds};
pub use agent_state::AgentState;
pub use ecosystems::{Ecosystem, Tools};
pub(crate) use logins::changed;
pub use profile::names as profiles;
pub use registries::{Registry, learn as learn_registries};
pub use trust::{PROJECT_FILE, ProjectFile};

/// Where the layers come from.
pub struct Sources<'a> {
    /// The last layer. Its relative paths start at the current directory.
    pub flags: Policy,
    /// `--policy`.
    pub file: Option<&'a Path>,
    /// The project's real path.
    pub project: &'a Path,
    pub home: &'a Path,
    /// The command, whose name chooses an agent's profile. Empty for `start` and `mcp`.
    pub command: &'a [String],
    /// The `septum` binary, which learns an agent's package registries in boxes of their own.
    pub septum: &'a Path,
}

pub struct Loaded {
    /// Its paths are absolute, and those of `files.write` are real.
    pub policy: Policy,
    /// For standard error, already escaped.
    pub remarks: Vec<String>,
    /// The profile in force.
    pub agent: Option<&'static str>,
    /// The command to run, with the profile's arguments.
    pub command: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {}", path.display())]
    Io { operation: &'static str, path: PathBuf, source: io::Error },
    #[error("{}", path.display())]
    Syntax { path: PathBuf, source: FileError },
    #[error("{} {fault}", path.display())]
    Unfit { path: PathBuf, fault: &'static str },
    #[error(transparent)]
    Invalid(#[from] septum_policy::Invalid),
    #[error(transparent)]
    Store(#[from] crate::store::Error),
}

/// Merges the agent's profile, the user's file, the project's, `--policy` and the flags. With no
/// file and no agent, this costs two failed lookups.
pub fn load(sources: Sources, store: &Store) -> Result<Loaded, Error> {
    let Sources { mut flags, file, project, home, command, septum } = sources;
    let (mut layers, mut files) = (Vec::new(), Vec::new());

    let user_file = user_file(home);
    if let Some(layer) = disk::layer_if_present(&user_file, home)? {
        layers.push(Layer::Trusted(layer));
        files.push(user_file);
    }
    let file = file.map(absolute).transpose()?;
    let is_own = |file: &PathBuf| disk::real(file) == project.join(PROJECT_FILE);
    if !file.as_ref().is_some_and(is_own)
        && let Some(own) = ProjectFile::read(project, home)?
    {
        layers.push(if own.is_trusted(store)? { Layer::Trusted } else { Layer::Untrusted }(
            own.layer,
        ));
    }
    if let Some(file) = file {
        layers.push(Layer::Trusted(disk::layer(&file, home)?));
        files.push(file);
    }
    if flags.paths_mut().next().is_some() {
        flags.anchor(&absolute(Path::new("."))?, home);
        disk::load_rego(&mut flags, None)?;
    }
    layers.push(Layer::Trusted(flags));

    // The profile comes first, but which it is and what it opens depend on the layers after it.
    let (mut policy, mut remarks) = stack(Policy::default(), &layers);
    let agent = profile::name(policy.agent.profile.as_deref(), command)?;
    if let Some(name) = agent {
        let (mut profile, advice) = profile::layer(name, command, &policy, store)?;
        if policy.agent.registries != Some(false) {
            profile.network.allow.extend(registries::rules(project, septum, store)?);
        }
        (policy, remarks) = stack(profile, &layers);
        remarks.extend(advice);
    }
    let carried = policy.agent.settings.iter().filter(|(_, wanted)| !wanted.carry.is_empty());
    remarks.extend(
        carried.filter_map(|(path, _)| agent_settings::fault(&agent_home::on_host(home, path))),
    );
    finish::finish(&mut policy, project, files, &mut remarks);

    // A profile chosen by name may have a shell or a wrapper for its command.
    let mut command = command.to_vec();
    if agent.is_some() && agent == profile::name(None, &command)? {
        command.splice(1..1, policy.agent.args.iter().flatten().cloned());
    }
    Ok(Loaded { policy, remarks, agent, command })
}

enum Layer {
    Trusted(Policy),
    Untrusted(Policy),
}

fn stack(mut policy: Policy, layers: &[Layer]) -> (Policy, Vec<String>) {
    let mut left_out = Vec::new();
    for layer in layers {
        match layer {
            Layer::Trusted(layer) => policy.merge(layer.clone()),
            Layer::Untrusted(layer) => left_out.extend(policy.narrow(layer.clone())),
        }
    }
    let remark = || {
        let keys = left_out.join(", ");
        format!(
            "{PROJECT_FILE} is not trusted, so it can only restrict; left out: {keys}. Read it, then run `septum trust`."
        )
    };
    (policy, (!left_out.is_empty()).then(remark).into_iter().collect())
}

/// `$XDG_CONFIG_HOME/septum/config.toml`.
fn user_file(home: &Path) -> PathBuf {
    let base = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    base.unwrap_or_else(|| home.join(".config")).join("septum/config.toml")
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).map_err(Error::io("find", path))
}

impl Error {
    fn io<E: Into<io::Error>>(operation: &'static str, path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::Io { operation, path: path.to_owned(), source: cause.into() }
    }

    fn is_absent(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), NotFound | NotADirectory))
    }
}
