//! What all the network namespaces of one run share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use septum_policy::{Authorize, Policy};

use crate::dial::Outside;
use crate::doors::Doors;
use crate::secrets::Secrets;
use crate::subject::Subject;
use crate::tape::Tape;
use crate::tls::{Authority, Stores};
use crate::watch::Watch;
use crate::{Attached, BoxSockets, Dialler, Error};

/// One run's way out. Making it starts no thread.
pub struct Egress(pub(crate) Arc<Shared>);

/// What an [`Egress`] needs besides the policy.
pub struct Settings<'a> {
    /// A private directory of the host, for what is to be mounted in the box.
    pub directory: &'a Path,
    /// Make a certificate authority even if the policy has no network rule, for later grants.
    pub expect_grants: bool,
    pub tape: Tape,
    /// Reads a variable of the host: secrets, proxies and certificate stores.
    pub host_env: HostEnv,
    pub dialler: Arc<dyn Dialler>,
}

pub(crate) type HostEnv = Arc<dyn Fn(&str) -> Option<std::ffi::OsString> + Send + Sync>;

/// What the box must be given before its command starts.
#[derive(Debug, Default)]
pub struct Furnishings {
    /// These replace any other variable of the same name.
    pub env: Vec<(String, String)>,
    /// A file on the host, and where the box is to see it, read-only.
    pub files: Vec<(PathBuf, PathBuf)>,
    /// A file on the host, and a path to mount it over if the box has that path.
    pub covers: Vec<(PathBuf, PathBuf)>,
    /// A socket on the host, and where the box is to see it.
    pub sockets: Vec<(PathBuf, PathBuf)>,
}

pub(crate) struct Shared {
    pub policy: Policy,
    pub secrets: Secrets,
    /// Stays empty in a run that is not expected to use the network.
    pub authority: OnceLock<Authority>,
    pub outside: Outside,
    pub tape: Tape,
    pub watch: Watch,
    doors: Mutex<Doors>,
    /// Until the box has mounted them.
    stores: Mutex<Option<Stores>>,
}

impl Egress {
    pub fn new(policy: &Policy, settings: Settings) -> Result<(Self, Furnishings), Error> {
        let Settings { directory, expect_grants, tape, host_env, dialler } = settings;
        let mut furnishings = Furnishings::default();
        let network = &policy.network;
        let checks = policy.plan.iter().filter_map(|step| step.check.as_ref());
        let online = expect_grants
            || !(network.allow.is_empty() && network.ask.is_empty())
            || policy.tools.values().chain(checks).any(|tool| !tool.network.is_empty());
        let stores = online.then(|| Stores::create(directory, &host_env, &mut furnishings));
        let stores = Mutex::new(stores.transpose().map_err(Error::Stores)?);
        let secrets = Secrets::new(policy, &host_env, &tape)?;
        furnishings.env.extend(secrets.stand_ins());
        let doors = match tape {
            Tape::Replay(_) => Doors::default(),
            _ => Doors::open(network, directory, &mut furnishings)?,
        };
        let shared = Shared {
            policy: policy.clone(),
            secrets,
            authority: OnceLock::new(),
            outside: Outside::new(dialler, host_env),
            tape,
            watch: Watch::default(),
            doors: Mutex::new(doors),
            stores,
        };
        Ok((Self(Arc::new(shared)), furnishings))
    }

    /// Makes the run's authority and writes the content of [`Furnishings::files`], which can be
    /// mounted meanwhile. Call it once, before [`Self::attach`].
    pub fn furnish(&self) -> Result<(), Error> {
        let Some(stores) = &*self.0.stores.lock() else { return Ok(()) };
        stores.fill(self.make_authority()?, &self.0.outside.host_env).map_err(Error::Stores)
    }

    /// Serves one network namespace, whose `lo` has [`RESOLVER`](crate::RESOLVER), until the result
    /// is dropped. Published ports and Unix sockets go to the first namespace attached.
    /// `takeover` is told the reason, and must not block.
    pub fn attach(
        &self,
        sockets: impl BoxSockets,
        authorize: Arc<dyn Authorize>,
        takeover: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Attached, Error> {
        let subject = Subject::new(self.0.clone(), authorize, sockets, takeover);
        self.0.stores.lock().take();
        let doors = std::mem::take(&mut *self.0.doors.lock());
        Attached::new(subject, doors)
    }

    /// Each secret's name with the value that the box holds.
    pub fn stand_ins(&self) -> BTreeMap<String, String> {
        self.0.secrets.stand_ins().collect()
    }

    pub(crate) fn make_authority(&self) -> Result<&Authority, Error> {
        let authority = Authority::new()?;
        Ok(self.0.authority.get_or_init(|| authority))
    }
}

impl Shared {
    pub fn replays(&self) -> bool {
        matches!(self.tape, Tape::Replay(_))
    }
}
