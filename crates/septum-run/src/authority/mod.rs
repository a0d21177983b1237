//! The one decision point of a run: leases in force, questions to a person, and the record of
//! each answer, which is written before the answer is given.

mod approvals;
mod asker;
mod call;
mod credentials;
mod failures;
mod flood;
mod leases;
mod records;
mod rego;
mod scrub;
mod waiting;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};
use septum_audit::{Event, Log};
use septum_policy::text::with_causes;
use septum_policy::{Lease, NetRule, Policy, Subject};

pub use approvals::{Answer, Pending};
pub use asker::{Asker, Begun};
pub use call::{AuthorityCall, AuthorityReply};
pub use failures::FAILED;
pub use leases::{LeaseInfo, LeaseTerms};
pub use scrub::Scrubber;
pub use waiting::{Petition, Waiting};

/// Shared by every thread of the supervisor. Cheap to clone.
#[derive(Clone)]
pub struct Authority(Arc<Inner>);

/// Each is called on the thread that made the request, with no lock held, and should return soon.
pub struct Hooks {
    /// The `septum` binary, which evaluates Rego.
    pub septum: PathBuf,
    /// [`Authority::pending`] has changed: a question was raised, answered or has expired.
    pub questions_changed: Box<dyn Fn() + Send + Sync>,
    /// A lease beyond the policy's has come into force.
    pub granted: Box<dyn Fn(&Lease) + Send + Sync>,
    /// A record could not be written. Called once, with the cause.
    pub audit_broke: Box<dyn Fn(String) + Send + Sync>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Audit(#[from] septum_audit::Error),
    #[error("cannot load the policy's Rego")]
    Rego(#[from] septum_rego::Error),
    #[error(transparent)]
    Invalid(#[from] septum_policy::Invalid),
    #[error("nobody was asked: {0}")]
    NotAsked(septum_policy::Denied),
    #[error("this run has no lease `{0}`; `septum lease list` shows its leases")]
    NoLease(String),
    #[error("`{0}` is not pending: it was answered, or it expired")]
    NoQuestion(String),
    #[error("the leases of tenant `{0}` were revoked, so this run can be granted no more")]
    TenantRevoked(String),
    #[error("a lease on {resource} would have no effect: {remedy}")]
    FixedAtStart { resource: String, remedy: &'static str },
    #[error("a lease on {resource} would have no effect: {rule}, and no lease lifts that")]
    Futile { resource: String, rule: String },
}

struct Inner {
    policy: Arc<Policy>,
    log: Arc<Log>,
    hooks: Hooks,
    scrubber: Scrubber,
    rego: Option<Mutex<septum_rego::Evaluator>>,
    /// Held from a decision until its record is written, so the log has the true order.
    state: Mutex<State>,
    answered: Condvar,
    audit_broke: AtomicBool,
}

#[derive(Default)]
struct State {
    leases: Vec<Lease>,
    leases_made: u64,
    /// The ids of the policy's leases, and those of them that a takeover ended.
    of_policy: Vec<String>,
    suspended: Vec<Lease>,
    subjects_made: u64,
    tenant_revoked: bool,
    questions: Vec<approvals::Question>,
    questions_made: u64,
    flood: flood::Flood,
    denials: u64,
    distinct: flood::Distinct,
    failures: Vec<septum_policy::Failure>,
}

impl Authority {
    /// Grants the policy's leases and records them, so the log should have its start record by
    /// now. The run's identity is the log's. Starts a child process only if there is Rego.
    pub fn new(policy: Arc<Policy>, log: Arc<Log>, hooks: Hooks) -> Result<Self, Error> {
        let programs = &policy.rules.programs;
        let start = || septum_rego::Evaluator::start(hooks.septum.clone(), programs.clone());
        let rego = (!programs.is_empty()).then(start).transpose()?.map(Mutex::new);
        let (scrubber, leases) = (Scrubber::new(&policy), policy.leases());
        let (state, answered, audit_broke) = Default::default();
        let authority = Self(Arc::new(Inner {
            policy,
            log,
            hooks,
            scrubber,
            rego,
            state,
            answered,
            audit_broke,
        }));
        authority.add_leases(leases, leases::BY_POLICY)?;
        Ok(authority)
    }

    /// The run itself, as one who asks.
    pub fn run(&self) -> Arc<Asker> {
        Arc::new(Asker { authority: self.clone(), subject: Subject::RUN })
    }

    /// One command with network grants of its own, which end when the value is dropped. Without
    /// `inherits_network` they are all the network that it has.
    pub fn subject(
        &self,
        network: &[NetRule],
        inherits_network: bool,
    ) -> Result<Arc<Asker>, Error> {
        let id = {
            let mut state = self.state();
            state.subjects_made += 1;
            state.subjects_made
        };
        let own = |rule: &NetRule| Lease { subject: id, ..Lease::for_rule(rule.clone()) };
        if !network.is_empty() {
            self.add_leases(network.iter().map(own).collect(), "command")?;
        }
        Ok(Arc::new(Asker { authority: self.clone(), subject: Subject { id, inherits_network } }))
    }

    /// Records something that is no decision. On an error it must not happen.
    pub fn event(&self, mut event: Event) -> Result<(), Error> {
        if event.kind == septum_audit::Kind::End {
            self.state().flood.account_in(&mut event);
        }
        self.scrubber().scrub_event(&mut event);
        self.reported(self.0.log.append(&event))
    }

    /// How many requests were denied so far. What the gate holds does not count.
    pub fn denials(&self) -> u64 {
        self.state().denials
    }

    /// As [`Self::denials`], without repeats.
    pub fn distinct_denials(&self) -> u64 {
        self.state().distinct.count()
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.0.policy
    }

    pub fn scrubber(&self) -> &Scrubber {
        &self.0.scrubber
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Passes on the result of an append. The hook may call back, so no lock may be held.
    fn reported(&self, appended: septum_audit::Result<()>) -> Result<(), Error> {
        appended.map_err(|error| self.report(error))
    }

    fn report(&self, error: septum_audit::Error) -> Error {
        if !self.0.audit_broke.swap(true, Ordering::Relaxed) {
            (self.0.hooks.audit_broke)(with_causes(&error));
        }
        error.into()
    }
}
