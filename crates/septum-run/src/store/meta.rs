//! What is known of a run, stored as one JSON object and then a line for each change to it.
//!
//! Appending is cheaper than replacing a file, and two processes that change different fields
//! cannot lose each other's change.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::error::{During, Error, Result, if_present};

pub(super) const VERSION: u64 = 1;
const ID_BYTES: usize = 6;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub(super) v: u64,
    pub id: String,
    pub name: Option<String>,
    #[serde(with = "any_path")]
    pub project: PathBuf,
    pub command: Vec<String>,
    pub state: State,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    /// Septum's exit status.
    pub exit: Option<i32>,
    /// `staged`, `hold`, `discard` or `live`.
    pub mode: Option<String>,
    pub tenant: Option<String>,
    /// In its compact form.
    pub fingerprint: Option<String>,
    /// Which mechanism held the limits.
    pub limits: Option<String>,
    /// Another run of the project was going when this one began.
    pub overlapped: bool,
    /// The address may hold a secret: never show it.
    pub(super) witness: Option<String>,
    /// Whatever else a later process needs, to clean up for instance.
    pub notes: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Paused,
    /// Ended, with changes that wait for a person.
    Held,
    Done,
}

impl State {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Paused)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Meta {
    /// What `ls` and the dashboard show.
    pub fn listing(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Listing<'a> {
            id: &'a str,
            name: &'a Option<String>,
            state: State,
            fingerprint: &'a Option<String>,
            limits: &'a Option<String>,
            mode: &'a Option<String>,
            tenant: &'a Option<String>,
            project: Cow<'a, str>,
            command: &'a [String],
            started: Timestamp,
            ended: Option<Timestamp>,
            exit: Option<i32>,
        }
        let Self { id, name, fingerprint, limits, mode, tenant, command, .. } = self;
        let Self { state, started, ended, exit, .. } = *self;
        let project = self.project.to_string_lossy();
        Listing {
            id,
            name,
            state,
            fingerprint,
            limits,
            mode,
            tenant,
            project,
            command,
            started,
            ended,
            exit,
        }
    }

    pub(super) fn new(project: &Path, name: Option<&str>, command: Vec<String>) -> Result<Self> {
        let mut random = [0u8; ID_BYTES];
        getrandom(&mut random, GetRandomFlags::empty()).during("make a run id for", project)?;
        Ok(Self {
            v: VERSION,
            id: hex::encode(random),
            name: name.map(str::to_owned),
            project: project.to_owned(),
            command,
            state: State::Running,
            started: Timestamp::now(),
            ended: None,
            exit: None,
            mode: None,
            tenant: None,
            fingerprint: None,
            limits: None,
            overlapped: false,
            witness: None,
            notes: BTreeMap::new(),
        })
    }

    /// `None` if the file is gone, or its writer did not get as far as the first line.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = if_present(fs::read(path)).during("read", path)?.unwrap_or_default();
        let fields: Map<_, _> = (bytes.split(|byte| *byte == b'\n'))
            .filter_map(|line| serde_json::from_slice::<Map<_, _>>(line).ok())
            .flatten()
            .collect();
        match fields.get("v").and_then(Value::as_u64) {
            None => Ok(None),
            Some(VERSION) => serde_json::from_value(fields.into()).map(Some).during("read", path),
            Some(found) => Err(Error::Version { path: path.to_owned(), found }),
        }
    }

    /// Appends the fields in which `self` differs from `before`.
    pub(super) fn write_changes(&self, before: &Self, file: &File) -> io::Result<()> {
        let (before, mut changes) = (serde_json::to_value(before)?, serde_json::to_value(self)?);
        if let Some(fields) = changes.as_object_mut() {
            fields.retain(|name, value| before[name] != *value);
        }
        append_line(file, &changes)
    }
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() == 2 * ID_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The line break comes first, so that what a full disk left of one line cannot spoil the next.
pub(super) fn append_line(mut file: &File, value: &impl Serialize) -> io::Result<()> {
    let mut line = vec![b'\n'];
    serde_json::to_writer(&mut line, value)?;
    file.write_all(&line)
}

/// A path as text, or as bytes where it is not UTF-8.
mod any_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(to),
            None => path.as_os_str().serialize(to),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Text(PathBuf),
            Bytes(OsString),
        }
        Ok(match Stored::deserialize(from)? {
            Stored::Text(path) => path,
            Stored::Bytes(bytes) => bytes.into(),
        })
    }
}
