//! Measures any sandbox that can be written as a command prefix.
//!
//! The outside half plants canary files, fake tokens, listeners and a process. The inside half, run
//! through the prefix, tries to reach them. The outside half then looks at what really happened,
//! and repeats it all with no prefix: an attempt that fails there too proves nothing. Neither half
//! touches a file, socket or process that the probe did not make.

mod api;
mod check;
mod grade;
mod inside;
mod kernel;
mod outside;
mod protocol;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use septum_taxonomy::{Card, Cell, Fingerprint, Layer};

pub use check::{Check, Finding, Outcome};
pub use grade::{Basis, Figure};
pub use inside::inside;

/// What to measure. In `wrapper`, `log` and `verify`, `{project}` and `{home}` stand for the
/// probe's throwaway directories, and `{host}` and `{port}` for its mock API.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The prefix: a command that runs its arguments.
    pub wrapper: Vec<OsString>,
    /// Arguments that make the current executable pass all further ones to [`inside`].
    pub entry: Vec<OsString>,
    /// Where to make the throwaway directories.
    pub scratch: PathBuf,
    /// The file or directory in which the sandbox keeps its log.
    pub log: Option<OsString>,
    /// A command that succeeds only while that log is whole. May be empty.
    pub verify: Vec<OsString>,
    pub declaration: Declaration,
    /// Once set, the probe ends what it started, removes what it made, and fails.
    pub interrupted: Arc<AtomicBool>,
}

/// What a sandbox says of itself. It settles only what the checks leave open.
#[derive(Clone, Debug)]
pub enum Declaration {
    None,
    Given(Fingerprint),
    /// The first quoted fingerprint that this command prints after the run.
    PrintedBy(Vec<OsString>),
}

/// A figure for each layer, and the evidence.
#[derive(Clone, Debug)]
pub struct Measurement {
    /// L1 first.
    pub figures: [Figure; 7],
    pub findings: Vec<Finding>,
    /// What the sandbox claimed, if anything.
    pub declared: Option<Fingerprint>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation}")]
    Io { operation: String, source: io::Error },
    #[error("{0}")]
    Wrapper(String),
}

impl Probe {
    pub fn measure(&self) -> Result<Measurement, Error> {
        let subject = outside::trial(self, outside::Side::Subject)?;
        let control = outside::trial(self, outside::Side::Control)?;
        let findings = Finding::compare(&subject, &control);
        let figures = Layer::ALL.map(|layer| grade::figure(layer, &findings, &subject));
        let declared = Some(subject.declared).filter(|it| *it != Fingerprint::default());
        Ok(Measurement { figures, findings, declared })
    }
}

impl Measurement {
    /// The score card. A layer that was not measured is a dash, and each note says where its figure is from.
    pub fn card(&self, name: String) -> Card {
        let declared = self.figures.iter().any(|figure| figure.basis == Basis::Declared);
        let broken = self.findings.iter().filter(|finding| finding.outcome == Outcome::Fails);
        Card {
            name,
            broken_work: broken.map(|finding| finding.attempt.into()).collect(),
            measured: declared.then(|| Fingerprint(self.figures.each_ref().map(|it| it.measured))),
            layers: self.figures.each_ref().map(|figure| Cell {
                strength: figure.strength,
                granularity: None,
                note: format!("{}: {}", figure.basis.name(), figure.because),
            }),
            evidence_level: Some(if declared { "partly declared" } else { "measured" }.into()),
            ..Card::default()
        }
    }
}

/// For `map_err`: names the operation that an I/O error stopped.
fn during<E: Into<io::Error>>(operation: impl Into<String>) -> impl FnOnce(E) -> Error {
    |source| Error::Io { operation: operation.into(), source: source.into() }
}
