//! What waits for a person's answer.
//!
//! An approval is no token that could be shown again: it wakes the one request that raised the
//! question, which is then decided once more against the leases as they stand.

use septum_policy::text::with_causes;
use septum_policy::{Allowed, Decision, Denied, Lease, Objections, Request, Subject, decide, text};
use serde_json::json;

use super::approvals::Raised;
use super::asker::unrecorded;
use super::{Answer, Authority, Error, LeaseInfo, LeaseTerms, State};

/// A request that a rule asks about. Dropping it withdraws the question.
pub struct Waiting {
    pub(super) raised: Raised,
    pub(super) objections: Objections,
}

/// The workload's wish for a lease. Dropping it withdraws the question.
pub struct Petition {
    raised: Raised,
    terms: LeaseTerms,
}

impl Waiting {
    /// Whether [`Self::wait`] would return at once. For a caller that may give up: it waits `time`.
    pub fn is_settled_within(&self, time: std::time::Duration) -> bool {
        let Raised { authority, subject, request, id, .. } = &self.raised;
        let open = |state: &mut State| {
            let decision = decide(authority.standing(state, *subject), request, &self.objections);
            state.questions.iter().any(|question| question.is_open_as(id))
                && matches!(decision, Decision::Ask { .. })
        };
        !authority.0.answered.wait_while_for(&mut authority.state(), open, time).timed_out()
    }

    /// Blocks until a person answers, the question expires or its lease is revoked.
    pub fn wait(self) -> Result<Allowed, Denied> {
        let Raised { authority, subject, request, .. } = &self.raised;
        let decide =
            |state: &State| decide(authority.standing(state, *subject), request, &self.objections);
        let (mut state, answer) =
            self.raised.wait(|state| matches!(decide(state), Decision::Ask { .. }));
        let result = match (decide(&state), answer) {
            (Decision::Deny(denied), _) => Err(denied),
            (_, Some(Answer::No)) | (Decision::Ask { .. }, None) => {
                Err(self.raised.refusal(answer))
            }
            (Decision::Allow { lease } | Decision::Ask { lease, .. }, _) => {
                Ok(state.spend(lease, request))
            }
        };
        let allowed = self.raised.conclude(state, result)?;
        if answer == Some(Answer::ForTheRun) && request.is_repeatable() {
            let lease = Lease { subject: subject.id, ..Lease::answering(request) };
            authority.add_leases(vec![lease], "approval").map_err(|error| unrecorded(&error))?;
        }
        Ok(allowed)
    }
}

impl Authority {
    /// Asks a person for a lease on the workload's behalf. `reason` is the workload's own text.
    pub fn petition(&self, terms: LeaseTerms, reason: &str) -> Result<Petition, Error> {
        // The person sees the resource as it was understood.
        let mut request =
            Request::new(terms.capability, self.lease_on(&terms)?.grant.to_string(), "grant");
        let lasts = terms.duration.map_or("the rest of the run".into(), |span| span.to_string());
        request.details.args = Some(json!({ "for": lasts, "reason": text::shorten(reason, 500) }));
        let rule = "the workload asks for a lease".to_owned();
        let raised =
            self.raise(self.state(), Subject::RUN, &request, rule).map_err(Error::NotAsked)?;
        Ok(Petition { raised, terms })
    }
}

impl Petition {
    /// As `septum pending` shows it.
    pub fn id(&self) -> &str {
        &self.raised.id
    }

    /// Blocks until a person answers or the question expires. Only a yes grants the lease.
    pub fn wait(self) -> Result<LeaseInfo, Denied> {
        let authority = &self.raised.authority;
        let (state, answer) = self.raised.wait(|state| !state.tenant_revoked);
        let agreed =
            answer.filter(|answer| *answer != Answer::No).map(|_| Allowed::recorded(self.id()));
        self.raised.conclude(state, agreed.ok_or_else(|| self.raised.refusal(answer)))?;
        let granted =
            authority.lease_on(&self.terms).and_then(|l| authority.add_leases(vec![l], "petition"));
        granted
            .map(|mut leases| leases.remove(0))
            .map_err(|error| Denied::because(with_causes(&error)))
    }
}
