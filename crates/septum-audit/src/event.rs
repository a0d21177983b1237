//! What a caller wants recorded, and how that becomes a record's fields.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Serialize};
use serde_json::ser::Formatter;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Longer text is clipped, so that one request cannot write much.
const MAX_TEXT: usize = 4 << 10;
const MAX_DETAIL: usize = 32 << 10;

/// Whose run it is. The supervisor supplies this once, and every record repeats it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub run_id: String,
    pub trace_id: Option<String>,
    pub actor: Option<String>,
    pub tenant: Option<String>,
    pub policy_version: Option<String>,
}

/// One thing that happened. Keep secrets out of it; any text is safe to pass.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub kind: Kind,
    pub subject: Option<String>,
    pub capability: Option<String>,
    pub resource: Option<String>,
    pub operation: Option<String>,
    pub request_digest: Option<String>,
    pub approval_id: Option<String>,
    pub decision: Option<Decision>,
    /// A word or two: `granted`, `revoked`, `applied`, `exit 0`.
    pub outcome: Option<String>,
    /// The lease that allowed a request, or that the event is about.
    pub lease: Option<String>,
    /// Why a request was denied or asked about, in words for a person.
    pub rule: Option<String>,
    /// The policy line or flag that would allow it.
    pub remedy: Option<String>,
    /// Anything else, as an object. A command's arguments go under `args`.
    pub detail: Option<Value>,
}

/// A record's `event` field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The run began.
    Start,
    /// The run ended.
    End,
    /// A command of a run that stays up ended.
    Exit,
    /// A request was answered.
    #[default]
    Decision,
    Lease,
    Approval,
    Limit,
    /// A system call was refused.
    Syscall,
    /// Changes were applied, held, discarded or undone.
    Change,
    /// A step of a plan ended.
    Step,
    Pause,
    Resume,
    Takeover,
    /// Anything else worth keeping.
    Notice,
    /// Written by the log itself, to carry a signature.
    Checkpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny,
    Ask,
}

impl Event {
    pub fn new(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>, identity: &Identity, seq: u64, timestamp: &str) {
        let audit_id = [&identity.run_id, "-", itoa::Buffer::new().format(seq)].concat();
        text(out, "audit_id", Some(&audit_id));
        text(out, "timestamp", Some(timestamp));
        text(out, "run_id", Some(&identity.run_id));
        field(out, "event", &self.kind);
        field(out, "decision", &self.decision);
        for (name, value) in [
            ("capability", &self.capability),
            ("resource", &self.resource),
            ("outcome", &self.outcome),
            ("trace_id", &identity.trace_id),
            ("actor", &identity.actor),
            ("tenant", &identity.tenant),
            ("policy_version", &identity.policy_version),
            ("request_digest", &self.request_digest),
            ("approval_id", &self.approval_id),
        ] {
            text(out, name, value.as_deref());
        }
        for (name, value) in [
            ("subject", &self.subject),
            ("operation", &self.operation),
            ("lease", &self.lease),
            ("rule", &self.rule),
            ("remedy", &self.remedy),
        ] {
            if value.is_some() {
                text(out, name, value.as_deref());
            }
        }
        if let Some(value) = &self.detail {
            detail(out, value);
        }
    }
}

impl Decision {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::Ask => "ask",
        }
    }
}

/// Adds `value` to `out` as JSON in printable ASCII, which no terminal or editor acts on.
pub fn write_json<T: Serialize + ?Sized>(out: impl Write, value: &T) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Ascii))?)
}

/// As [`write_json`], for text that is JSON already.
pub fn write_ascii(mut out: impl Write, json: &str) -> io::Result<()> {
    let mut rest = json;
    while let Some(at) = rest.bytes().position(|byte| byte >= 0x7f) {
        out.write_all(&rest.as_bytes()[..at])?;
        let end = rest.ceil_char_boundary(at + 1);
        rest[at..end].encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        rest = &rest[end..];
    }
    out.write_all(rest.as_bytes())
}

pub(crate) fn now() -> String {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(6));
    PRINTER.timestamp_to_string(&Timestamp::now())
}

pub(crate) fn field<T: Serialize + ?Sized>(out: &mut Vec<u8>, name: &str, value: &T) {
    for part in [",\"", name, "\":"] {
        out.extend_from_slice(part.as_bytes());
    }
    write_json(out, value).expect("text and JSON values always serialise into memory");
}

fn text(out: &mut Vec<u8>, name: &str, value: Option<&str>) {
    match value {
        Some(long) if long.len() > MAX_TEXT => {
            let kept = &long[..long.floor_char_boundary(MAX_TEXT)];
            field(out, name, &format!("{kept}… ({} more bytes)", long.len() - kept.len()));
        }
        // Most text is plain, and an exec waits for its record.
        Some(plain) if plain.bytes().fold(true, |all, byte| all & is_plain(byte)) => {
            crate::frame::put(out, name, plain.as_bytes());
        }
        _ => field(out, name, &value),
    }
}

fn is_plain(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\')
}

fn detail(out: &mut Vec<u8>, value: &Value) {
    let start = out.len();
    field(out, "detail", value);
    if out.len() - start > MAX_DETAIL {
        out.truncate(start);
        let whole = value.to_string();
        let summary = json!({
            "clipped": &whole[..whole.floor_char_boundary(MAX_TEXT)],
            "bytes": whole.len(),
            "sha256": hex::encode(Sha256::digest(&whole)),
        });
        field(out, "detail", &summary);
    }
}

struct Ascii;

impl Formatter for Ascii {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        write_ascii(out, text)
    }
}
