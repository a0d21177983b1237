//! What is written down as a run begins.

use std::sync::Arc;

use septum_audit::{Event, Kind, Log};
use serde_json::json;

use super::Ground;
use crate::authority::{Authority, Hooks};
use crate::error::Result;
use crate::fingerprint::{Enforced, note_lease};
use crate::limits::{Cgroup, Limits};
use crate::store::RunDir;
use crate::supervisor::monitor::{Alarm, Bells};

impl Ground {
    /// Notes what is enforced in the register, and gives the log's first record.
    pub(super) fn describe(
        &self,
        dir: &RunDir,
        limits: &Limits,
        cgroup: Option<&Cgroup>,
    ) -> Result<Event> {
        let enforced = Enforced {
            policy: &self.policy,
            home: &self.home,
            mode: self.mode,
            cgroup: cgroup.is_some(),
        };
        let fingerprint = enforced.fingerprint().to_string();
        let mechanism = cgroup.map_or("rlimits and a watchdog", Cgroup::mechanism);
        dir.update(|meta| {
            meta.fingerprint = Some(fingerprint.clone());
            meta.limits = Some(mechanism.into());
            meta.mode = Some(self.mode.to_string());
            meta.tenant.clone_from(&self.policy.run.tenant);
        })?;
        let reasons = septum_taxonomy::Layer::ALL.map(|layer| enforced.reason(layer));
        let raise: Vec<_> = reasons.iter().filter(|reason| reason.raise.is_some()).collect();
        let detail = json!({
            "args": dir.meta().command, "mode": self.mode, "fingerprint": fingerprint, "raise": raise,
            "limits": limits, "limits_held_by": mechanism,
        });
        let resource = Some(self.project.root.to_string_lossy().into());
        Ok(Event { resource, detail: Some(detail), ..Event::new(Kind::Start) })
    }

    pub(super) fn open_records(
        &self,
        dir: &RunDir,
        start: &Event,
        alarm: &Arc<Alarm>,
        terminals: &Arc<Bells>,
    ) -> Result<(Arc<Log>, Authority)> {
        let run = &self.policy.run;
        let identity = septum_audit::Identity {
            run_id: dir.id().to_owned(),
            trace_id: run.trace_id.clone(),
            actor: run.actor.clone(),
            tenant: run.tenant.clone(),
            policy_version: Some(self.policy.version()),
        };
        let log = Arc::new(dir.create_log(identity, self.policy.audit.witness.as_deref())?);
        log.append(start)?;
        let (alarm, terminals) = (alarm.clone(), terminals.clone());
        let (store, id) = (dir.store().clone(), dir.id().to_owned());
        let hooks = Hooks {
            granted: Box::new(move |lease| note_lease(|| store.get(&id).ok(), lease)),
            septum: self.septum.clone(),
            questions_changed: Box::new(move || terminals.ring()),
            audit_broke: Box::new(move |cause| {
                alarm.raise(format!("the audit log cannot be written: {cause}"))
            }),
        };
        Ok((log.clone(), Authority::new(self.policy.clone(), log, hooks)?))
    }
}
