//! A run's way to the network: `septum-egress`, set to work on the real host.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use septum_egress::{Answer, Attached, BoxSockets, Error, Furnishings, close_to_boxes, tape};
use septum_egress::{Egress, Settings, SystemDialler};
use septum_policy::{Authorize, Policy};

/// What the network namespaces of one run share: its certificate authority and its secrets.
pub struct Network(Egress);

impl Network {
    /// Reads secrets and binds published ports, so call it before the box is built. It does nothing
    /// for a policy without network rules, unless the run `stays_up` and may be granted some.
    pub fn prepare(
        policy: &Policy,
        run_dir: &Path,
        stays_up: bool,
        tape: tape::Tape,
    ) -> Result<(Self, Furnishings), Error> {
        let settings = Settings {
            directory: run_dir,
            expect_grants: stays_up,
            tape,
            host_env: Arc::new(|name| std::env::var_os(name)),
            dialler: Arc::new(SystemDialler),
        };
        Egress::new(policy, settings).map(|(egress, furnishings)| (Self(egress), furnishings))
    }

    /// Fills the files that the box mounts; see [`Egress::furnish`].
    pub fn furnish(&self) -> Result<(), Error> {
        self.0.furnish()
    }

    /// Serves one network namespace until the result is dropped; see [`Egress::attach`].
    pub fn attach(
        &self,
        sockets: impl BoxSockets,
        authorize: Arc<dyn Authorize>,
        takeover: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Attached, Error> {
        self.0.attach(sockets, authorize, takeover)
    }

    /// Each secret's name with the value that the box holds, which a recording must keep.
    pub fn stand_ins(&self) -> BTreeMap<String, String> {
        self.0.stand_ins()
    }
}
