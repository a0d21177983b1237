//! A run's way to the network: `septum-egress`, set to work on the real host.

use std::path::Path;
use std::sync::Arc;

pub use septum_egress::{
    Answer, Attached, BoxSockets, Egress, Error, Furnishings, close_to_boxes, tape,
};
use septum_egress::{Settings, SystemDialler};
use septum_policy::Policy;

/// Reads secrets and binds published ports, so call it before the box is built. It does nothing
/// for a policy without network rules, unless the run `stays_up` and may be granted some.
pub(crate) fn prepare(
    policy: &Policy,
    run_dir: &Path,
    stays_up: bool,
    tape: tape::Tape,
) -> Result<(Egress, Furnishings), Error> {
    let settings = Settings {
        directory: run_dir,
        expect_grants: stays_up,
        tape,
        host_env: Arc::new(|name| std::env::var_os(name)),
        dialler: Arc::new(SystemDialler),
    };
    Egress::new(policy, settings)
}
