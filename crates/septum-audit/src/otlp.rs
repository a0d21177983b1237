//! Records as OpenTelemetry logs, in OTLP's JSON encoding.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Decision, Record, write_json};

/// Collectors limit the size of a request, commonly to 4 MiB.
const BATCH_BYTES: usize = 1 << 20;
const OPENING: &str = concat!(
    r#"{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":"#,
    r#"{"stringValue":"septum"}}]},"scopeLogs":[{"scope":{"name":"septum.audit"},"logRecords":["#,
);
const CLOSING: &str = "]}]}]}\n";

/// Writes one `LogsData` object a line. Each is also a body for a collector's `/v1/logs`.
pub struct Otlp<W: Write> {
    out: W,
    batch: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LogRecord<'a> {
    time_unix_nano: String,
    severity_number: u8,
    severity_text: &'static str,
    event_name: String,
    body: AnyValue,
    attributes: Vec<KeyValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<&'a str>,
}

#[derive(Serialize)]
struct KeyValue {
    key: String,
    value: AnyValue,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum AnyValue {
    StringValue(String),
    /// OTLP writes 64-bit numbers as text.
    IntValue(String),
}

impl<W: Write> Otlp<W> {
    pub fn new(out: W) -> Self {
        Self { out, batch: Vec::new() }
    }

    /// Adds `record`, which was parsed from `line`. Each field becomes a `septum.*` attribute.
    pub fn add(&mut self, record: &Record, line: &[u8]) -> io::Result<()> {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(line)?;
        let attributes = fields.iter().filter(|(_, raw)| raw.get() != "null").map(|(name, raw)| {
            let value = match serde_json::from_str(raw.get()) {
                Ok(text) => AnyValue::StringValue(text),
                Err(_) if raw.get().parse::<i64>().is_ok() => AnyValue::IntValue(raw.to_string()),
                Err(_) => AnyValue::StringValue(raw.to_string()),
            };
            KeyValue { key: format!("septum.{name}"), value }
        });
        let (severity_number, severity_text) = match record.decision {
            _ if record.event == "takeover" => (17, "ERROR"),
            Some(Decision::Deny | Decision::Ask) => (13, "WARN"),
            _ => (9, "INFO"),
        };
        let is_trace = |id: &&str| id.len() == 32 && id.bytes().all(|b| b.is_ascii_hexdigit());
        let trace_id = fields.get("trace_id").map(|raw| raw.get().trim_matches('"'));
        let entry = LogRecord {
            time_unix_nano: record.timestamp.as_nanosecond().to_string(),
            severity_number,
            severity_text,
            event_name: format!("septum.{}", record.event),
            body: AnyValue::StringValue(format!("{} {}", record.topic(), record.summary())),
            attributes: attributes.collect(),
            trace_id: trace_id.filter(is_trace),
        };
        self.batch.extend(if self.batch.is_empty() { OPENING } else { "," }.as_bytes());
        write_json(&mut self.batch, &entry)?;
        if self.batch.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Ends the present line. Call it after the last record.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.batch.is_empty() {
            self.batch.extend(CLOSING.as_bytes());
            self.out.write_all(&self.batch)?;
            self.batch.clear();
        }
        self.out.flush()
    }
}
