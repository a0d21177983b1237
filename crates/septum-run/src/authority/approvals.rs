//! Questions to a person.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::MutexGuard;
use septum_audit::{Decision, Event, Kind, command_line};
use septum_policy::{Allowed, Capability, Denied, Request, Subject, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::asker::unrecorded;
use super::{Authority, Error, State};

const DEFAULT_WAIT: Duration = Duration::from_secs(60);

/// Each question holds a thread or a stopped process, and nobody reads more of them than this.
const MAX_PENDING: usize = 32;

const ONLY_ONCE: &str = " (its body is too large or slow to hash, so a yes serves once)";

/// A request that waits for a person. Its text is the workload's: escape it where it is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// The run's id, a dot and a number.
    pub id: String,
    pub run_id: String,
    pub capability: Capability,
    pub resource: String,
    pub operation: String,
    pub args: Option<Value>,
    pub cwd: Option<String>,
    /// Why a person is asked.
    pub rule: String,
    pub request_digest: String,
    pub policy_version: Option<String>,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Once,
    /// This request and its exact repeats, for the rest of the run.
    ForTheRun,
    No,
}

/// The asking end of a question. Dropping it withdraws the question.
pub(super) struct Raised {
    pub authority: Authority,
    pub id: String,
    pub subject: Subject,
    pub request: Box<Request>,
    rule: String,
    deadline: Instant,
}

pub(super) struct Question {
    shown: Pending,
    deadline: Instant,
    answer: Option<Answer>,
}

impl Pending {
    /// What is asked for, on one escaped line: a command with its arguments, or an operation and
    /// its resource.
    pub fn summary(&self) -> String {
        let line = match &self.args {
            Some(args) => with_args(&self.resource, args),
            None => format!("{} {}", self.operation, self.resource),
        };
        text::escape(&line).into_owned()
    }

    /// The id of the run that the question `id` belongs to.
    pub fn run_of(id: &str) -> Option<&str> {
        id.rsplit_once('.').map(|(run, _)| run)
    }
}

/// A command or a tool call on one line.
pub(super) fn with_args(resource: &str, args: &Value) -> String {
    match Vec::<String>::deserialize(args) {
        Ok(argv) => format!("{} ({resource})", command_line(&argv)),
        Err(_) => format!("{resource} {args}"),
    }
}

impl Authority {
    /// The open questions, oldest first.
    pub fn pending(&self) -> Vec<Pending> {
        let state = self.state();
        state.questions.iter().filter(|q| q.is_open()).map(|q| q.shown.clone()).collect()
    }

    /// Records the person's answer and passes it to the request.
    pub fn answer(&self, id: &str, answer: Answer) -> Result<(), Error> {
        let mut state = self.state();
        let question = state.questions.iter_mut().find(|q| q.shown.id == id && q.is_open());
        let question = question.ok_or_else(|| Error::NoQuestion(text::escape(id).into()))?;
        let shown = &question.shown;
        let mut event = Event {
            capability: Some(shown.capability.to_string()),
            resource: Some(shown.resource.clone()),
            request_digest: Some(shown.request_digest.clone()),
            approval_id: Some(shown.id.clone()),
            outcome: Some(if answer == Answer::No { "denied" } else { "approved" }.into()),
            ..Event::new(Kind::Approval)
        };
        self.scrubber().scrub_event(&mut event);
        let appended = self.0.log.append(&event);
        question.answer = Some(if appended.is_ok() { answer } else { Answer::No });
        drop(state);
        self.0.answered.notify_all();
        self.reported(appended)
    }

    pub(super) fn raise(
        &self,
        mut state: MutexGuard<State>,
        subject: Subject,
        request: &Request,
        rule: String,
    ) -> Result<Raised, Denied> {
        if state.questions.len() >= MAX_PENDING {
            let denied = Denied::because(format!("{rule}, and too many questions are open"));
            return Err(self.deny(state, subject, request, denied));
        }
        state.questions_made += 1;
        let identity = self.0.log.identity();
        let id = format!("{}.{}", identity.run_id, state.questions_made);
        let asked = Err(Denied { ask: true, ..Denied::because(&rule) });
        let mut event = self.record_of_question(subject, request, &asked, &id);
        event.outcome = Some("pending".into());
        if let Err(error) = self.0.log.append(&event) {
            drop(state);
            return Err(unrecorded(&self.report(error)));
        }

        let wait = self.0.policy.run.ask_timeout.map_or(DEFAULT_WAIT, |span| span.0);
        let deadline = Instant::now() + wait;
        // Guessing at secrets would let a workload hide a part of what the person agrees to.
        let hide = |text: &str| self.scrubber().hide_known(text).into_owned();
        let mut args = request.details.args.clone();
        args.iter_mut().for_each(|args| super::scrub::each_text(args, &mut |t| *t = hide(t)));
        let shown = Pending {
            id: id.clone(),
            run_id: identity.run_id.clone(),
            capability: request.capability,
            resource: hide(&request.target()),
            operation: request.operation.clone(),
            args,
            cwd: request.details.cwd.clone(),
            rule: hide(&rule) + if request.is_repeatable() { "" } else { ONLY_ONCE },
            request_digest: request.digest(),
            policy_version: identity.policy_version.clone(),
            expires: Timestamp::now() + wait,
        };
        state.questions.push(Question { shown, deadline, answer: None });
        drop(state);
        (self.0.hooks.questions_changed)();
        let (authority, request) = (self.clone(), Box::new(request.clone()));
        Ok(Raised { authority, id, subject, request, rule, deadline })
    }
}

impl Raised {
    /// Blocks until there is an answer, the time is up, or the question is no longer `needed`.
    pub fn wait(&self, needed: impl Fn(&State) -> bool) -> (MutexGuard<'_, State>, Option<Answer>) {
        let answer = |state: &State| state.questions.iter().find(|q| q.shown.id == self.id)?.answer;
        let open = |state: &mut State| answer(state).is_none() && needed(state);
        let left = self.deadline.saturating_duration_since(Instant::now());
        let mut state = self.authority.state();
        self.authority.0.answered.wait_while_for(&mut state, open, left);
        let answer = answer(&state);
        state.questions.retain(|question| question.shown.id != self.id);
        (state, answer)
    }

    /// The denial for "no", and for no answer.
    pub fn refusal(&self, answer: Option<Answer>) -> Denied {
        let why = if answer.is_some() { "the answer was no" } else { "nobody answered in time" };
        Denied { ask: true, ..Denied::because(format!("{}, and {why}", self.rule)) }
    }

    /// Records how the request ended, under the question's id.
    pub fn conclude(
        &self,
        state: MutexGuard<State>,
        result: Result<Allowed, Denied>,
    ) -> Result<Allowed, Denied> {
        let mut event =
            self.authority.record_of_question(self.subject, &self.request, &result, &self.id);
        if result.is_err() {
            (event.decision, event.outcome) = (Some(Decision::Deny), Some("denied".into()));
        }
        self.authority.conclude(state, event, result)
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.authority.state().questions.retain(|question| question.shown.id != self.id);
        (self.authority.0.hooks.questions_changed)();
    }
}

impl Question {
    pub fn is_open_as(&self, id: &str) -> bool {
        self.shown.id == id && self.is_open()
    }

    fn is_open(&self) -> bool {
        self.answer.is_none() && Instant::now() < self.deadline
    }
}
