//! A record as it is read back.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Decision;

/// One line of a log. Its text came from a workload: escape it before showing it.
#[derive(Debug, Deserialize)]
pub struct Record<'a> {
    v: u64,
    pub seq: u64,
    pub timestamp: Timestamp,
    #[serde(borrow)]
    pub run_id: Cow<'a, str>,
    #[serde(borrow)]
    pub event: Cow<'a, str>,
    pub decision: Option<Decision>,
    pub capability: Option<String>,
    pub resource: Option<String>,
    pub operation: Option<String>,
    pub outcome: Option<String>,
    pub approval_id: Option<String>,
    pub rule: Option<String>,
    pub remedy: Option<String>,
    #[serde(borrow)]
    detail: Option<&'a RawValue>,
}

impl<'a> Record<'a> {
    /// Parses one line. This does not verify it.
    pub fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        let record: Self = serde_json::from_slice(line)?;
        match record.v {
            1 => Ok(record),
            other => Err(serde::de::Error::custom(format!("unknown format version {other}"))),
        }
    }

    /// The event's detail, or null.
    pub fn detail(&self) -> Value {
        let parse = |raw: &RawValue| serde_json::from_str(raw.get()).unwrap_or(raw.get().into());
        self.detail.map(parse).unwrap_or_default()
    }
}
