//! The audit record of a decision.

use septum_audit::{Decision, Event, Kind};
use septum_policy::{Allowed, Capability, Denied, Request, Subject, text};
use serde_json::{Map, Value};

use super::{Authority, scrub::each_text};

/// A tool's argument may be a whole file. The request's digest covers what is cut.
const MAX_TOOL_ARGUMENT: usize = 1024;

impl Authority {
    /// Bodies and output are left out: rules see them, the log does not.
    pub(super) fn record_of(
        &self,
        subject: Subject,
        request: &Request,
        answer: &Result<Allowed, Denied>,
    ) -> Event {
        let (decision, outcome) = match answer {
            Ok(_) => (Decision::Allow, "allowed"),
            Err(denied) if denied.ask => (Decision::Ask, "held"),
            Err(_) => (Decision::Deny, "denied"),
        };
        let denied = answer.as_ref().err();
        let mut event = Event {
            kind: Kind::Decision,
            subject: (subject != Subject::RUN).then(|| self.subject_name(subject.id)),
            capability: Some(request.capability.as_str().into()),
            resource: Some(request.resource.clone()),
            operation: Some(request.operation.clone()),
            request_digest: Some(request.digest()),
            approval_id: None,
            decision: Some(decision),
            outcome: Some(outcome.to_owned()),
            lease: answer.as_ref().ok().map(|allowed| allowed.lease().to_owned()),
            rule: denied.map(|denied| denied.rule.clone()),
            remedy: denied.and_then(|denied| denied.remedy.clone()),
            detail: detail(request),
        };
        self.scrubber().scrub_event(&mut event);
        if let (Capability::ToolCall, Some(detail)) = (request.capability, &mut event.detail) {
            each_text(detail, &mut |text| {
                *text = text::shorten(text, MAX_TOOL_ARGUMENT).into_owned()
            });
        }
        event
    }

    /// Only here is a query recorded: it is part of what the person agrees to, but may be a signed link.
    pub(super) fn record_of_question(
        &self,
        subject: Subject,
        request: &Request,
        answer: &Result<Allowed, Denied>,
        id: &str,
    ) -> Event {
        let mut target = request.target();
        self.scrubber().scrub(&mut target);
        let event = self.record_of(subject, request, answer);
        Event { resource: Some(target), approval_id: Some(id.to_owned()), ..event }
    }

    /// The actor, or else the run; and which command, if it has grants of its own.
    pub(super) fn subject_name(&self, subject: u64) -> String {
        let identity = self.0.log.identity();
        let run = identity.actor.as_ref().unwrap_or(&identity.run_id);
        if subject == 0 { run.clone() } else { format!("{run}/{subject}") }
    }
}

fn detail(request: &Request) -> Option<Value> {
    let details = &request.details;
    let secret = request.capability == Capability::SecretUse;
    let fields = [
        ("tool", details.tool.clone().map(Value::from)),
        ("args", details.args.clone()),
        ("cwd", details.cwd.clone().map(Value::from)),
        ("exit_code", details.exit_code.map(Value::from)),
        ("host", details.host.as_deref().filter(|_| secret).map(Value::from)),
    ];
    let mut given = Map::new();
    given.extend(fields.into_iter().filter_map(|(name, value)| value.map(|v| (name.into(), v))));
    (!given.is_empty()).then_some(Value::Object(given))
}
