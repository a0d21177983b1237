//! Questions to a person.
//!
//! An approval is no token that could be shown again: it wakes the one request that raised the
//! question, which is then decided once more against the leases as they stand.

use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use septum_audit::{Event, Kind};
use septum_policy::{
    Allowed, Capability, Decision, Denied, Lease, Objections, Request, Subject, decide, text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::asker::unrecorded;
use super::{Authority, Begun, Error, State};

const DEFAULT_WAIT: Duration = Duration::from_secs(60);

/// Each question holds a thread or a stopped process, and nobody reads more of them than this.
const MAX_PENDING: usize = 32;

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

/// The request's end of a question. Dropping it withdraws the question.
pub struct Waiting {
    authority: Authority,
    id: String,
    subject: Subject,
    request: Box<Request>,
    objections: Objections,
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
            Some(args) => format!("{} {args}", self.resource),
            None => format!("{} {}", self.operation, self.resource),
        };
        text::escape(&line).into_owned()
    }

    /// The id of the run that the question `id` belongs to.
    pub fn run_of(id: &str) -> Option<&str> {
        id.rsplit_once('.').map(|(run, _)| run)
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

    pub(super) fn ask(
        &self,
        mut state: MutexGuard<State>,
        subject: Subject,
        request: &Request,
        objections: Objections,
        rule: String,
    ) -> Begun {
        if state.questions.len() >= MAX_PENDING {
            let answer = Err(Denied::because(format!("{rule}, and too many questions are open")));
            let event = self.record_of(subject, request, &answer);
            return Begun::Answered(self.conclude(state, event, answer));
        }
        state.questions_made += 1;
        let identity = self.0.log.identity();
        let id = format!("{}.{}", identity.run_id, state.questions_made);
        let asked = Err(Denied { ask: true, ..Denied::because(&rule) });
        let mut event = self.record_of(subject, request, &asked);
        (event.approval_id, event.outcome) = (Some(id.clone()), Some("pending".into()));
        if let Err(error) = self.0.log.append(&event) {
            drop(state);
            let denied = unrecorded(&self.report(error));
            return Begun::Answered(Err(denied));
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
            resource: hide(&request.resource),
            operation: request.operation.clone(),
            args,
            cwd: request.details.cwd.clone(),
            rule: hide(&rule),
            request_digest: request.digest(),
            policy_version: identity.policy_version.clone(),
            expires: Timestamp::now() + wait,
        };
        state.questions.push(Question { shown, deadline, answer: None });
        drop(state);
        (self.0.hooks.questions_changed)();
        let (authority, request) = (self.clone(), Box::new(request.clone()));
        Begun::Asked(Waiting { authority, id, subject, request, objections, rule, deadline })
    }
}

impl Waiting {
    /// Blocks until a person answers, the question expires or its lease is revoked.
    pub fn wait(self) -> Result<Allowed, Denied> {
        let Self { authority, id, subject, request, objections, rule, .. } = &self;
        let decide =
            |state: &State| decide(authority.standing(state, *subject), request, objections);
        let answer_in = |state: &State| {
            state
                .questions
                .iter()
                .find(|q| q.shown.id == *id)
                .map_or(Some(Answer::No), |q| q.answer)
        };
        let undecided = |state: &mut State| {
            answer_in(state).is_none() && matches!(decide(state), Decision::Ask { .. })
        };
        let left = self.deadline.saturating_duration_since(Instant::now());
        let waited = authority.0.answered.wait_timeout_while(authority.state(), left, undecided);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);

        let answer = answer_in(&state);
        state.questions.retain(|question| question.shown.id != *id);
        let refused =
            |why| Err(Denied { ask: true, ..Denied::because(format!("{rule}, and {why}")) });
        let result = match (decide(&state), answer) {
            (Decision::Deny(denied), _) => Err(denied),
            (_, Some(Answer::No)) => refused("the answer was no"),
            (Decision::Ask { .. }, None) => refused("nobody answered in time"),
            (Decision::Allow { lease } | Decision::Ask { lease, .. }, _) => {
                Ok(state.spend(lease, request))
            }
        };
        let mut event = authority.record_of(*subject, request, &result);
        event.approval_id = Some(id.clone());
        if result.is_err() {
            event.decision = Some(septum_audit::Decision::Deny);
            event.outcome = Some("denied".into());
        }
        let allowed = authority.conclude(state, event, result)?;
        if answer == Some(Answer::ForTheRun) {
            let lease = Lease { subject: subject.id, ..Lease::answering(request) };
            authority.add_leases(vec![lease], "approval").map_err(|error| unrecorded(&error))?;
        }
        Ok(allowed)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.authority.state().questions.retain(|question| question.shown.id != self.id);
        (self.authority.0.hooks.questions_changed)();
    }
}

impl Question {
    fn is_open(&self) -> bool {
        self.answer.is_none() && Instant::now() < self.deadline
    }
}
