//! The ledger: how far each run's log had come at each checkpoint.
//!
//! A log cannot show that its own end is missing, or that it ever existed. The ledger does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem::Finder;
use serde::Deserialize;

use crate::backwards::Backwards;
use crate::chain::Chain;
use crate::error::{During, Result};
use crate::event::{field, now};
use crate::frame::{Head, Seal};
use crate::key::Key;
use crate::lines::Lines;
use crate::verify::{Fault, Trust};
use crate::walk::Walk;

/// The key and the ledger of one state directory. Cheap to clone.
#[derive(Clone)]
pub struct Ledger {
    path: PathBuf,
    key: Arc<Key>,
}

/// Places that a log is known to have passed through, from the ledger or a witness.
#[derive(Clone, Debug, Default)]
pub struct Anchors(pub(crate) Vec<Head>);

/// What the ledger says.
#[derive(Debug, Default)]
pub struct Contents {
    /// Every run that should still have a log.
    pub runs: BTreeMap<String, Anchors>,
    /// The first line of the ledger itself that is not as it was written.
    pub fault: Option<Fault>,
}

/// A line of the ledger, or a message to a witness.
#[derive(Deserialize)]
pub(crate) struct Entry<'a> {
    pub run_id: &'a str,
    #[serde(default)]
    record: u64,
    record_hash: Option<&'a str>,
}

impl Ledger {
    /// Uses `audit.key` and `ledger.jsonl` in `directory`, making them when first needed.
    pub fn open(directory: &Path) -> Result<Self> {
        let key = Key::load_or_create(&directory.join("audit.key"))?;
        Ok(Self { path: directory.join("ledger.jsonl"), key: Arc::new(key) })
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    /// Notes that a run's log is being removed on purpose.
    pub fn retire(&self, run_id: &str) -> Result<()> {
        self.enter(run_id, |out| field(out, "removed", &true))
    }

    /// Reads and checks the whole ledger.
    pub fn read(&self) -> Result<Contents> {
        let mut contents = Contents::default();
        if !self.path.try_exists().during("read", &self.path)? {
            return Ok(contents);
        }
        let mut walk = Walk::new(Lines::open(&self.path)?, Trust::Secret(self.key()));
        while let Some(step) = walk.step()? {
            if let Some(fault) = step.fault {
                contents.fault.get_or_insert(fault);
            }
            // Lines after a break still count, if each was written with the key.
            let entry = step.authentic.and_then(|line| serde_json::from_slice::<Entry>(line).ok());
            let Some(entry) = entry else { continue };
            match entry.head() {
                Some(head) => contents.runs.entry(entry.run_id.into()).or_default().0.push(head),
                None => drop(contents.runs.remove(entry.run_id)),
            }
        }
        contents.fault = contents.fault.or_else(|| walk.stray_fragment());
        Ok(contents)
    }

    pub(crate) fn anchor(&self, run_id: &str, head: Head) -> Result<()> {
        self.enter(run_id, |out| Entry::write_head(out, head))
    }

    /// The run's newest anchor. It reads from the end, where recent runs are.
    pub(crate) fn newest(&self, run_id: &str) -> Result<Head> {
        if !self.path.try_exists().during("read", &self.path)? {
            return Ok(Head::START);
        }
        let (mut lines, finder) = (Backwards::open(&self.path, u64::MAX)?, Finder::new(run_id));
        while let Some(line) = lines.next_line()? {
            let entry = finder.find(line).and_then(|_| serde_json::from_slice::<Entry>(line).ok());
            if let Some(head) =
                entry.filter(|entry| entry.run_id == run_id).and_then(|it| it.head())
            {
                return Ok(head);
            }
        }
        Ok(Head::START)
    }

    fn enter(&self, run_id: &str, fields: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let chain = Chain::open(&self.path, false)?;
        let locked = chain.lock()?;
        let (mut head, len) = locked.settle(locked.stat()?.stx_size, &self.key, Head::START)?;
        let mut line = Vec::with_capacity(512);
        head.extend(&mut line, &self.key, Seal::None, |out| {
            field(out, "timestamp", &now());
            field(out, "run_id", run_id);
            fields(out);
        });
        locked.append(len, &line)
    }
}

impl Anchors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds what another source knows of the same log.
    pub fn join(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    pub(crate) fn newest(&self) -> Head {
        self.0.iter().copied().max().unwrap_or(Head::START)
    }
}

impl Entry<'_> {
    pub fn head(&self) -> Option<Head> {
        let hash = self.record_hash?.as_bytes().try_into().ok()?;
        (1..1 << 60).contains(&self.record).then_some(Head { seq: self.record, hash })
    }

    pub fn write_head(out: &mut Vec<u8>, head: Head) {
        field(out, "record", &head.seq);
        field(out, "record_hash", &String::from_utf8_lossy(&head.hash));
    }
}
