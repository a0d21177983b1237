//! An audit log that can be proved: JSON Lines in a hash chain, with signed checkpoints, a ledger
//! of runs and an optional witness.
//!
//! ```
//! use septum_audit::{Event, Identity, Kind, Ledger, Log, Options, Status, Trust, verify};
//!
//! let home = tempfile::tempdir()?;
//! let (ledger, path) = (Ledger::open(home.path())?, home.path().join("audit.jsonl"));
//! let identity = Identity { run_id: "r1".into(), ..Identity::default() };
//! let log = Log::create(&path, identity, &ledger, Options::default())?;
//! log.append(&Event::new(Kind::Start))?;
//! log.finish()?;
//!
//! let report = verify(&path, Trust::Public(ledger.key().public()), &ledger.read()?.runs["r1"])?;
//! assert_eq!(report.status, Status::Whole);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backwards;
mod chain;
mod error;
mod event;
mod frame;
mod key;
mod ledger;
mod lines;
mod log;
mod otlp;
mod record;
mod verify;
mod walk;
mod witness;

pub use backwards::Backwards;
pub use error::{Error, Result};
pub use event::{Decision, Event, Identity, Kind, write_ascii, write_json};
pub use key::{Key, PublicKey};
pub use ledger::{Anchors, Contents, Ledger};
pub use lines::Lines;
pub use log::{Log, Options};
pub use otlp::Otlp;
pub use record::{Glance, Record, command_line};
pub use verify::{Fault, Report, Status, Trust, is_present, verify, verify_export};
pub use witness::{Witness, read_witnessed};
