//! What a tool call comes to, before it is labelled.

use std::fmt::Display;

use rmcp::model::ContentBlock;
use septum_policy::{Denied, Request};
use septum_run::record::CallResult;
use serde_json::{Map, Value, json};

const ASK: &str = "Policy refused this, and a retry is judged the same way. If the task needs it, \
    call request_access with the capability, the resource and your reason: a person decides. A deny \
    rule, a scope or a budget yields only to a change of policy, so work within it.";
const TELL: &str = "Policy refused this, and a retry is judged the same way. request_access is not \
    offered here: if the task needs it, tell the person, who can allow it with `septum lease grant`.";

/// The entry of [`Reply::data`] that has a wrapped server's structured content.
pub const WRAPPED: &str = "result";

/// A tool's result. Only `facts` and `advice` are Septum's own words.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// Where the content came from, such as `file:src/main.rs`.
    pub source: String,
    pub failed: bool,
    /// Numbers, flags and fixed words.
    pub facts: Vec<(&'static str, Value)>,
    pub parts: Vec<Part>,
    /// For the structured content only. An entry takes the place of a part of the same name.
    pub data: Map<String, Value>,
    /// A wrapped server's pictures and sounds.
    pub media: Vec<ContentBlock>,
    pub advice: Option<&'static str>,
    /// A part has `\xNN` in the place of bytes that are not UTF-8.
    pub escaped: bool,
    /// The facts and parts that depend on the host, so that no replay could repeat them.
    pub of_host: &'static [&'static str],
    pub files_read: Vec<String>,
    pub files_written: Vec<String>,
}

/// One text, as it was.
#[derive(Clone, Debug, Default)]
pub struct Part {
    pub name: &'static str,
    pub text: String,
    /// How many lines of its source come before it.
    pub lines_before: usize,
    /// The bytes and lines missing from the middle of a text that was too large to hold.
    pub dropped: (usize, usize),
}

/// A stretch of lines or entries, of which the first is number 1.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
pub struct Page {
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

/// Why a call has no result.
#[derive(Debug)]
pub enum Failure {
    Denied(Box<Denial>),
    /// A denial that no lease would lift, so there is no use in asking.
    Refused(Box<Denial>),
    Error(String),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    pub capability: String,
    pub resource: String,
    pub rule: String,
    pub remedy: Option<String>,
}

impl Reply {
    pub fn from(source: impl Into<String>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    /// Septum's report on what it did. It is fenced like the rest, since it names paths.
    pub fn summary(text: impl Into<String>) -> Self {
        Self::from("septum").part("summary", text)
    }

    pub fn part(mut self, name: &'static str, text: impl Into<String>) -> Self {
        self.parts.push(Part { name, text: text.into(), ..Part::default() });
        self
    }

    /// Notes that a part was decoded from `bytes`.
    pub fn decoded_from(mut self, bytes: &[u8]) -> Self {
        self.escaped |= str::from_utf8(bytes).is_err();
        self
    }

    /// Adds the lines of `text` that `page` asks for.
    pub fn page(mut self, name: &'static str, text: &str, page: Page) -> Self {
        let ((shown, more), lines_before) = (page.of(text), page.skipped());
        self.parts.push(Part { name, text: shown.to_owned(), lines_before, dropped: (0, 0) });
        self.fact("total_lines", text.lines().count()).next(more, page)
    }

    /// Says where the next page starts, if there is `more`.
    pub fn next(self, more: bool, page: Page) -> Self {
        match page.limit.filter(|_| more) {
            Some(limit) => self.fact("next_offset", page.skipped() + limit + 1),
            None => self,
        }
    }

    pub fn fact(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.facts.push((name, value.into()));
        self
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.data.insert(name.to_owned(), value.into());
        self
    }

    /// Adds what policy refused, and what the model can do about it.
    pub fn denials(self, name: &'static str, denials: &[Denial], can_ask: bool) -> Self {
        let (mut text, mut listed) = (String::new(), Vec::new());
        for Denial { capability, resource, rule, remedy } in denials {
            text.push_str(&format!("denied: {capability} on {resource}: {rule}\n"));
            text.extend(
                remedy.iter().map(|line| format!("This line of policy would allow it: {line}\n")),
            );
            listed.push(json!({"capability": capability, "resource": resource, "rule": rule, "remedy": remedy}));
        }
        Self {
            advice: Some(if can_ask { ASK } else { TELL }),
            ..self.part(name, text).with("denied", listed)
        }
    }

    pub fn exit_code(&self) -> Option<i32> {
        let (_, code) = self.facts.iter().find(|(name, _)| *name == "exit_code")?;
        code.as_i64()?.try_into().ok()
    }

    /// What a command would have sent to standard error, or else all the other text.
    pub fn stream(&self, errors: bool) -> String {
        let is_error = |part: &Part| ["stderr", "error", "denials"].contains(&part.name);
        let chosen = |part: &&Part| is_error(part) == errors && !self.of_host.contains(&part.name);
        self.parts.iter().filter(chosen).map(|part| part.text.as_str()).collect()
    }

    /// All that the model could read. A rule about output must not depend on the stream.
    pub fn all_text(&self) -> String {
        let wrapped = self.data.get(WRAPPED).map(|result| format!("\n{result}"));
        self.parts.iter().map(|part| part.text.as_str()).chain(wrapped.as_deref()).collect()
    }

    pub fn for_replay(&self, cancelled: bool) -> CallResult {
        let facts = self.facts.iter().filter(|(name, _)| !self.of_host.contains(name));
        let facts = facts.map(|(name, value)| format!("{name}: {value}\n"));
        let data = self.data.iter().map(|(name, value)| format!("{name}: {value:#}\n"));
        let media = self.media.iter().map(|block| format!("{}\n", json!(block)));
        let parts = self.parts.iter().filter(|part| !self.of_host.contains(&part.name));
        let parts = parts.map(|part| (part.name, part.text.clone()));
        let outputs = parts.chain([("details", facts.chain(data).chain(media).collect())]);
        // The client never saw what a cancelled call came to.
        CallResult {
            failed: self.failed,
            cancelled,
            outputs: outputs.filter(|_| !cancelled).collect(),
        }
    }
}

impl Page {
    pub fn skipped(self) -> usize {
        self.offset.unwrap_or(1).saturating_sub(1)
    }

    /// The lines asked for, and whether more follow.
    pub fn of(self, text: &str) -> (&str, bool) {
        let length = |text: &str, lines| text.split_inclusive('\n').take(lines).map(str::len).sum();
        let rest = &text[length(text, self.skipped())..];
        let shown = self.limit.map_or(rest, |limit| &rest[..length(rest, limit)]);
        (shown, shown.len() < rest.len())
    }
}

impl Denial {
    pub fn of(request: &Request, Denied { rule, remedy, .. }: Denied) -> Box<Self> {
        let (capability, resource) = (request.capability.to_string(), request.resource.clone());
        Box::new(Self { capability, resource, rule, remedy })
    }
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self::Error(message.to_string())
    }

    /// For a denial that came after the tool had run.
    pub fn withheld(mut self) -> Self {
        if let Self::Denied(denial) | Self::Refused(denial) = &mut self {
            denial.rule.push_str(" (the tool ran, and its result is withheld)");
        }
        self
    }

    pub fn into_reply(self, can_ask: bool) -> Reply {
        let reply = Reply { failed: true, ..Reply::from("septum") };
        match self {
            Self::Error(message) => reply.part("error", message),
            Self::Denied(denial) => reply.denials("error", &[*denial], can_ask),
            Self::Refused(denial) => {
                Reply { advice: None, ..reply.denials("error", &[*denial], can_ask) }
            }
        }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Error(septum_policy::text::with_causes(&error))
    }
}
