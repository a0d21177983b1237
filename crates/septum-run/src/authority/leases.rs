//! Granting, revoking and listing leases.

use std::path::Path;
use std::time::SystemTime;

use jiff::Timestamp;
use septum_audit::{Event, Kind};
use septum_policy::Capability::{
    FilesystemDelete, FilesystemRead, FilesystemWrite, NetworkConnect, ProcessExec, SecretUse,
};
use septum_policy::{Capability, Grant, Lease, Span, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Authority, Error, approvals::with_args};

pub(super) const BY_POLICY: &str = "policy";

/// An approved tool call's argument may be a whole file.
const LONGEST_ANSWER: usize = 1024;

/// A lease that a person asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaseTerms {
    pub capability: Capability,
    /// In the syntax of the policy's entries for that capability.
    pub resource: String,
    /// Empty for all.
    pub operations: Vec<String>,
    /// None for the rest of the run.
    pub duration: Option<Span>,
    pub uses: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseInfo {
    pub id: String,
    pub subject: String,
    pub capability: Capability,
    pub resource: String,
    pub operations: Vec<String>,
    pub expires: Option<Timestamp>,
    pub uses: Option<u64>,
    /// `live`, `used up`, `expired` or `revoked`.
    pub state: String,
    /// Where revoking does less than one would think.
    pub note: Option<String>,
}

impl Authority {
    /// Adds a lease for the run.
    pub fn grant(&self, terms: LeaseTerms) -> Result<LeaseInfo, Error> {
        Ok(self.add_leases(vec![self.lease_on(&terms)?], "person")?.remove(0))
    }

    /// The lease that `terms` describe, starting now.
    pub(super) fn lease_on(&self, terms: &LeaseTerms) -> Result<Lease, Error> {
        let lease =
            Lease::parse(terms.capability, &terms.resource)?.limited_to(&terms.operations)?;
        if let Some(remedy) = self.needs_a_new_run(&lease) {
            return Err(Error::FixedAtStart {
                resource: text::escape(&terms.resource).into(),
                remedy,
            });
        }
        if let Some(rule) = self.0.policy.rule_against(&lease) {
            let [resource, rule] = [&terms.resource, &rule].map(|it| text::escape(it).into());
            return Err(Error::Futile { resource, rule });
        }
        let expires = terms.duration.map(|span| SystemTime::now() + span.0);
        Ok(Lease { expires, uses: terms.uses, ..lease })
    }

    pub fn revoke(&self, id: &str) -> Result<Vec<LeaseInfo>, Error> {
        if !self.state().leases.iter().any(|lease| lease.id == id) {
            return Err(Error::NoLease(text::escape(id).into()));
        }
        self.revoke_where(|lease| lease.id == id, "person")
    }

    /// For a takeover. Open questions are denied.
    pub fn revoke_all(&self, why: &str) -> Result<Vec<LeaseInfo>, Error> {
        let mut state = self.state();
        let of_policy = |lease: &&Lease| !lease.revoked && state.of_policy.contains(&lease.id);
        let standing: Vec<_> = state.leases.iter().filter(of_policy).cloned().collect();
        state.suspended.extend(standing);
        drop(state);
        self.revoke_where(|_| true, why)
    }

    /// For a person who resumes after a takeover: grants again those of the policy's leases that
    /// it ended. One that the person had revoked before stays revoked.
    pub fn restore_policy_leases(&self) -> Result<Vec<LeaseInfo>, Error> {
        let leases = self.state().suspended.clone();
        if leases.is_empty() {
            return Ok(Vec::new());
        }
        let restored = self.add_leases(leases, BY_POLICY)?;
        self.state().suspended.clear();
        Ok(restored)
    }

    /// If the run is this tenant's, ends its leases for good.
    pub fn revoke_tenant(&self, tenant: &str) -> Result<Vec<LeaseInfo>, Error> {
        if self.0.log.identity().tenant.as_deref() != Some(tenant) {
            return Ok(Vec::new());
        }
        self.state().tenant_revoked = true;
        self.revoke_all("tenant")
    }

    /// Every lease of the run and of its running commands, lapsed ones too.
    pub fn leases(&self) -> Vec<LeaseInfo> {
        self.state().leases.iter().map(|lease| self.describe(lease)).collect()
    }

    /// The leases come into force only if their record is written.
    pub(super) fn add_leases(
        &self,
        mut leases: Vec<Lease>,
        by: &str,
    ) -> Result<Vec<LeaseInfo>, Error> {
        let mut state = self.state();
        if state.tenant_revoked {
            return Err(Error::TenantRevoked(
                self.0.log.identity().tenant.clone().unwrap_or_default(),
            ));
        }
        for lease in &mut leases {
            state.leases_made += 1;
            lease.id = format!("L{}", state.leases_made);
        }
        let granted: Vec<_> = leases.iter().map(|lease| self.describe(lease)).collect();
        let appended = self.0.log.append(&self.lease_event(&granted, "granted", by));
        if appended.is_ok() {
            if by == BY_POLICY {
                state.of_policy = granted.iter().map(|lease| lease.id.clone()).collect();
            }
            state.leases.extend_from_slice(&leases);
        }
        drop(state);
        if appended.is_ok() && by != BY_POLICY {
            leases.iter().for_each(&self.0.hooks.granted);
        }
        self.0.answered.notify_all();
        self.reported(appended).map(|()| granted)
    }

    /// The leases end even if their record cannot be written.
    fn revoke_where(
        &self,
        chosen: impl Fn(&Lease) -> bool,
        by: &str,
    ) -> Result<Vec<LeaseInfo>, Error> {
        let mut state = self.state();
        let mut revoked = Vec::new();
        for lease in state.leases.iter_mut().filter(|lease| !lease.revoked && chosen(lease)) {
            lease.revoked = true;
            revoked.push(self.describe(lease));
        }
        let appended = self.0.log.append(&self.lease_event(&revoked, "revoked", by));
        drop(state);
        self.0.answered.notify_all();
        self.reported(appended).map(|()| revoked)
    }

    /// Mounts, listeners and stand-ins are made when the box is.
    fn needs_a_new_run(&self, lease: &Lease) -> Option<&'static str> {
        let policy = &self.0.policy;
        let within =
            |trees: &[std::path::PathBuf], path: &Path| trees.iter().any(|t| path.starts_with(t));
        let (files, known) =
            (&policy.files, || policy.leases().iter().any(|l| l.grant == lease.grant));
        match (lease.capability, &lease.grant) {
            (FilesystemRead, Grant::Tree(path))
                if !within(&files.read, path) && !within(&files.write, path) =>
            {
                Some(
                    "a running box takes no new mount. Start a run with --read, or name a path relative to the project",
                )
            }
            (FilesystemWrite | FilesystemDelete, Grant::Tree(path))
                if !within(&files.write, path) =>
            {
                Some(
                    "a running box takes no new mount. Start a run with --write, or name a path relative to the project",
                )
            }
            (NetworkConnect, Grant::Name(_)) if !known() => {
                Some("start a run with --socket or --publish")
            }
            (SecretUse, Grant::Name(_)) if !known() => Some("start a run with --secret"),
            _ => None,
        }
    }

    fn describe(&self, lease: &Lease) -> LeaseInfo {
        let state = match () {
            () if lease.revoked => "revoked",
            () if !lease.stands(SystemTime::now()) => "expired",
            () if lease.uses == Some(0) => "used up",
            () => "live",
        };
        let note = match (lease.capability, &lease.grant) {
            (_, Grant::Answered { .. }) => {
                Some("answers a question; revoking brings the question back")
            }
            (FilesystemRead, _) => {
                Some("binds MCP tools only: a mounted path cannot be taken back from commands")
            }
            (FilesystemWrite | FilesystemDelete, _) => {
                Some("enforced at the gate, not at each write")
            }
            (ProcessExec, _) => Some("binds new programs, not those that run already"),
            _ => None,
        };
        let mut resource = lease.grant.to_string();
        if let Grant::Answered { args, .. } = &lease.grant {
            if let Some(mut args) = args.clone() {
                self.scrubber().scrub_value(&mut args);
                resource = with_args(&resource, &args);
            }
            self.scrubber().scrub(&mut resource);
            resource = text::shorten(&resource, LONGEST_ANSWER).into_owned();
        }
        LeaseInfo {
            id: lease.id.clone(),
            subject: self.subject_name(lease.subject),
            capability: lease.capability,
            resource,
            operations: lease.operations.clone(),
            expires: lease.expires.and_then(|end| end.try_into().ok()),
            uses: lease.uses,
            state: state.to_owned(),
            note: note.map(str::to_owned),
        }
    }

    /// One record for all: a plain run starts with half a dozen leases.
    fn lease_event(&self, leases: &[LeaseInfo], outcome: &str, by: &str) -> Event {
        let mut event = Event { outcome: Some(outcome.to_owned()), ..Event::new(Kind::Lease) };
        if let [lease] = leases {
            event.subject = Some(lease.subject.clone());
            event.capability = Some(lease.capability.to_string());
            event.resource = Some(lease.resource.clone());
            event.lease = Some(lease.id.clone());
            let (operations, expires, uses) = (&lease.operations, lease.expires, lease.uses);
            event.detail =
                Some(json!({"by": by, "operations": operations, "expires": expires, "uses": uses}));
        } else {
            let brief = |l: &LeaseInfo| format!("{} {} {}", l.id, l.capability, l.resource);
            event.detail =
                Some(json!({"by": by, "leases": leases.iter().map(brief).collect::<Vec<_>>()}));
        }
        self.scrubber().scrub_event(&mut event);
        event
    }
}
