//! [`Authorize`] for one subject.

use std::time::SystemTime;

use parking_lot::MutexGuard;
use septum_audit::Event;
use septum_policy::text::with_causes;
use septum_policy::{
    Allowed, Authorize, Decision, Denied, Failure, HostName, Objections, Reach, Request, Standing,
    Subject, Verdict, decide,
};

use super::{Authority, Error, State, Waiting};

/// The run, or one of its commands, as one who asks.
pub struct Asker {
    pub(super) authority: Authority,
    pub(super) subject: Subject,
}

/// How far a request got without waiting.
pub enum Begun {
    Answered(Result<Allowed, Denied>),
    /// It is pending now. [`Waiting::wait`] may be called on another thread.
    Asked(Waiting),
}

impl Asker {
    /// [`Authorize::authorize`] for a caller that must not block.
    pub fn begin(&self, request: &Request) -> Begun {
        let authority = &self.authority;
        let objections = authority.objections(request).unwrap_or_else(|failure| failure);
        let mut state = authority.state();
        let answer = match self.decide(&state, request, &objections) {
            Decision::Allow { lease } => Ok(state.spend(lease, request)),
            Decision::Deny(denied) => Err(denied),
            Decision::Ask { rule, .. } => {
                return match authority.raise(state, self.subject, request, rule) {
                    Ok(raised) => Begun::Asked(Waiting { raised, objections }),
                    Err(denied) => Begun::Answered(Err(denied)),
                };
            }
        };
        let event = authority.record_of(self.subject, request, &answer);
        Begun::Answered(authority.conclude(state, event, answer))
    }

    fn decide(&self, state: &State, request: &Request, objections: &Objections) -> Decision {
        decide(self.authority.standing(state, self.subject), request, objections)
    }
}

impl Authorize for Asker {
    fn authorize(&self, request: &Request) -> Result<Allowed, Denied> {
        match self.begin(request) {
            Begun::Answered(answer) => answer,
            Begun::Asked(waiting) => waiting.wait(),
        }
    }

    fn authorize_all(&self, requests: &[Request]) -> Vec<Result<Allowed, Denied>> {
        let authority = &self.authority;
        let objections = authority.objections_to_all(requests);
        let mut state = authority.state();
        let answer = |(request, objections)| match self.decide(&state, request, objections) {
            Decision::Allow { lease } => Ok(state.spend(lease, request)),
            Decision::Ask { rule, .. } => Err(Denied { ask: true, ..Denied::because(rule) }),
            Decision::Deny(denied) => Err(denied),
        };
        let answers: Vec<_> = requests.iter().zip(&objections).map(answer).collect();
        let record = |(request, answer)| authority.record_of(self.subject, request, answer);
        let events: Vec<_> = requests.iter().zip(&answers).map(record).collect();
        let appended = authority.0.log.append_all(&events);
        drop(state);
        match authority.reported(appended) {
            Ok(()) => answers,
            Err(error) => vec![Err(unrecorded(&error)); requests.len()],
        }
    }

    fn preview(&self, request: &Request) -> Verdict {
        let objections = self.authority.objections(request).unwrap_or_else(|failure| failure);
        self.decide(&self.authority.state(), request, &objections).verdict()
    }

    fn still_allowed(&self, allowed: &Allowed) -> bool {
        let (state, now) = (self.authority.state(), SystemTime::now());
        state.leases.iter().any(|lease| lease.id == allowed.lease() && lease.stands(now))
    }

    fn reach(&self, host: &HostName, port: u16) -> Reach {
        let state = self.authority.state();
        septum_policy::reach(self.authority.standing(&state, self.subject), host, port)
    }

    fn refuse(&self, request: &Request, denied: Denied) -> Denied {
        self.authority.deny(self.authority.state(), self.subject, request, denied)
    }

    fn note_failure(&self, failure: Failure) {
        self.authority.note_failure(failure);
    }
}

impl Drop for Asker {
    fn drop(&mut self) {
        if self.subject != Subject::RUN {
            self.authority.state().leases.retain(|lease| lease.subject != self.subject.id);
        }
    }
}

impl Authority {
    pub(super) fn standing<'a>(&'a self, state: &'a State, subject: Subject) -> Standing<'a> {
        Standing { policy: &self.0.policy, leases: &state.leases, subject, now: SystemTime::now() }
    }

    pub(super) fn deny(
        &self,
        state: MutexGuard<State>,
        subject: Subject,
        request: &Request,
        denied: Denied,
    ) -> Denied {
        let answer = Err(denied.clone());
        self.conclude(state, self.record_of(subject, request, &answer), answer)
            .err()
            .unwrap_or(denied)
    }

    /// Writes the record of `answer`, and only then gives it.
    pub(super) fn conclude(
        &self,
        mut state: MutexGuard<State>,
        mut event: Event,
        answer: Result<Allowed, Denied>,
    ) -> Result<Allowed, Denied> {
        if answer.is_err() {
            state.denials += 1;
            state.distinct.add(&event);
        }
        if answer.is_err() && event.approval_id.is_none() && !state.flood.admits(&mut event) {
            return answer;
        }
        let appended = self.0.log.append(&event);
        drop(state);
        self.reported(appended).map_err(|error| unrecorded(&error)).and(answer)
    }
}

impl State {
    /// Counts one use of the lease at `place`. A name's lookup and a tool's result are none.
    pub(super) fn spend(&mut self, place: usize, request: &Request) -> Allowed {
        let lease = &mut self.leases[place];
        if !request.is_resolve() && !request.is_result() {
            lease.uses = lease.uses.map(|uses| uses.saturating_sub(1));
        }
        Allowed::recorded(&lease.id).with_exact(lease.is_exact())
    }
}

pub(super) fn unrecorded(error: &Error) -> Denied {
    Denied::because(format!("it could not be recorded: {}", with_causes(error)))
}
