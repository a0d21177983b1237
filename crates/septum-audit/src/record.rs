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

/// A line's leading fields, to sort a million records by without parsing them. One that is null or
/// missing is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Glance<'a> {
    pub timestamp: &'a [u8],
    pub event: &'a [u8],
    pub decision: &'a [u8],
    pub capability: &'a [u8],
}

impl<'a> Glance<'a> {
    /// The writer puts these before any text of the workload's, and none of them holds a comma.
    pub fn at(line: &'a [u8]) -> Self {
        let (mut glance, mut start) = (Self::default(), 0);
        for end in memchr::memchr_iter(b',', line) {
            let pair = &line[start..end];
            let text = |name: &[u8]| pair.strip_prefix(name)?.strip_suffix(b"\"");
            glance.timestamp = text(br#""timestamp":""#).unwrap_or(glance.timestamp);
            glance.event = text(br#""event":""#).unwrap_or(glance.event);
            glance.decision = text(br#""decision":""#).unwrap_or(glance.decision);
            if pair.starts_with(br#""capability":"#) {
                glance.capability = text(br#""capability":""#).unwrap_or_default();
                break;
            }
            start = end + 1;
        }
        glance
    }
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

    /// What kind of thing happened: a decision's capability, else the event.
    pub fn topic(&self) -> &str {
        self.capability.as_deref().filter(|_| self.event == "decision").unwrap_or(&self.event)
    }

    /// What it happened to, in one line of unescaped text.
    pub fn summary(&self) -> String {
        if self.event == "checkpoint" {
            return "signs the records before it".into();
        }
        let mut detail = self.detail();
        let command = detail.as_object_mut().and_then(|detail| {
            let words = Vec::<String>::deserialize(detail.get("args")?).ok()?;
            detail.remove("args");
            Some(command_line(&words)).filter(|line| !line.is_empty())
        });
        let mut parts = Vec::new();
        if self.event != "decision" {
            parts.extend(self.outcome.clone());
            parts.extend(self.capability.clone());
        }
        match (command, self.resource.as_deref()) {
            // A program can be started under any name, so say when it is not the one it seems.
            (Some(line), Some(program))
                if self.event != "start" && file_name(program) != file_name(first_word(&line)) =>
            {
                parts.push(format!("{line} [{program}]"));
            }
            (Some(line), _) => parts.push(line),
            (None, _) => parts.extend(self.operation.iter().chain(&self.resource).cloned()),
        }
        if self.event != "decision" {
            parts.extend(fields(&detail, usize::MAX));
        }
        parts.extend(fields(&detail["args"], LONGEST_ARGUMENT));
        parts.join(" ")
    }
}

/// A tool's argument may be a whole file.
const LONGEST_ARGUMENT: usize = 200;

/// An object's simple fields as `name=value`, each value cut after `longest` characters.
fn fields(object: &Value, longest: usize) -> impl Iterator<Item = String> {
    object.as_object().into_iter().flatten().filter_map(move |(name, value)| {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            Value::Array(items) if !items.is_empty() => {
                format!("[{}]", Vec::<String>::deserialize(value).ok()?.join(", "))
            }
            _ => return None,
        };
        Some(match text.char_indices().nth(longest) {
            Some((end, _)) => format!("{name}={}…", &text[..end]),
            None => format!("{name}={text}"),
        })
    })
}

/// Words as one line, quoted where that is needed to see where each ends. For display only.
pub fn command_line(words: &[String]) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_./=:,@%+".contains(c);
    let quote = |word: &String| match !word.is_empty() && word.chars().all(plain) {
        true => word.clone(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

fn first_word(line: &str) -> &str {
    line.split(' ').next().unwrap_or(line)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
