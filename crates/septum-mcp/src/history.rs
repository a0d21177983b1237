//! The session's earlier calls. What the rules withheld from the model never gets here.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use septum_policy::Capability;
use septum_policy::text::shorten;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::provenance::clip;
use crate::reply::{Failure, Page, Reply};
use crate::session::{Call, Session};

/// The oldest calls are forgotten beyond this many bytes.
const MEMORY: usize = 16 << 20;
/// How many calls a listing has unless told, and at most.
const LISTED: (usize, usize) = (10, 50);
/// How much a listing shows of each output and argument.
const GLIMPSE: usize = 1500;

#[derive(Default)]
pub struct History(Mutex<Past>);

#[derive(Default)]
struct Past {
    calls: VecDeque<Entry>,
    forgotten: usize,
    bytes: usize,
}

struct Entry {
    tool: String,
    arguments: Map<String, Value>,
    reply: Arc<Reply>,
    bytes: usize,
}

#[derive(Deserialize)]
struct Wanted {
    call: Option<usize>,
}

impl History {
    pub fn add(&self, call: &Call, reply: &Arc<Reply>) {
        let brief = |(name, value): (&String, &Value)| match value {
            Value::String(text) => (name.clone(), shorten(text, GLIMPSE).into()),
            _ => (name.clone(), value.clone()),
        };
        let arguments: Map<_, _> = call.arguments.iter().map(brief).collect();
        // Or each listing would hold all those before it.
        let reply = if call.name == "history" {
            Arc::new(Reply { failed: reply.failed, ..Reply::default() })
        } else {
            reply.clone()
        };
        let bytes = GLIMPSE * (1 + arguments.len())
            + reply.parts.iter().map(|part| part.text.len()).sum::<usize>();
        let mut past = self.0.lock();
        past.bytes += bytes;
        past.calls.push_back(Entry {
            tool: shorten(&call.name, 200).into(),
            arguments,
            reply,
            bytes,
        });
        while past.bytes > MEMORY && past.calls.len() > LISTED.0 {
            past.bytes -= past.calls.pop_front().map_or(0, |oldest| oldest.bytes);
            past.forgotten += 1;
        }
    }
}

pub fn show(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let (Wanted { call: number }, page) = (call.parse()?, call.parse::<Page>()?);
    session.authorize(call, &call.request(Capability::AuditRead, "history", "read"))?;
    let past = session.history.0.lock();
    let (first, last) = (past.forgotten + 1, past.forgotten + past.calls.len());
    let reply = Reply::from("history").fact("total_calls", last);
    if let Some(number) = number {
        let entry = number.checked_sub(first).and_then(|at| past.calls.get(at));
        let entry = entry
            .ok_or_else(|| Failure::new(format!("the history has calls {first} to {last}")))?;
        let [stdout, stderr] = [false, true].map(|errors| entry.reply.stream(errors));
        let reply = reply
            .fact("exit_code_of_call", entry.reply.exit_code())
            .with("tool", entry.tool.clone());
        let reply = reply.page("stdout", &stdout, page).part("stderr", page.of(&stderr).0);
        return Ok(reply.with("arguments", entry.arguments.clone()));
    }
    let count = page.limit.unwrap_or(LISTED.0).min(LISTED.1);
    let from = page.offset.unwrap_or((last + 1).saturating_sub(count)).max(first);
    let listed = (first..).zip(&past.calls).skip(from - first).take(count);
    let calls: Vec<Value> = listed.map(|(number, entry)| entry.describe(number)).collect();
    // As JSON, so that no output can pass for a call.
    let lines: String = calls.iter().map(|call| format!("{call}\n")).collect();
    Ok(reply.part("calls", lines).with("calls", calls))
}

impl Entry {
    fn describe(&self, number: usize) -> Value {
        let Self { tool, arguments, reply, .. } = self;
        let [stdout, stderr] =
            [false, true].map(|errors| clip(&reply.stream(errors), GLIMPSE).into_owned());
        json!({
            "call": number, "tool": tool, "arguments": arguments, "failed": reply.failed,
            "exit_code": reply.exit_code(), "stdout": stdout, "stderr": stderr,
            "source": reply.source, "trust": "untrusted",
        })
    }
}
