//! Checks runs' logs with the key and the ledger of the state directory.

use septum_audit::{Anchors, Contents, Fault, Report, Status, Trust};

use super::{Result, Store};

impl Store {
    /// Verifies run `id`'s log against `ledger`, which was read beforehand, and a witness.
    pub fn verify(
        &self,
        id: &str,
        ledger: &Contents,
        witnessed: Option<&Anchors>,
    ) -> Result<Report> {
        let mut anchors = Anchors::default();
        ledger.runs.get(id).into_iter().chain(witnessed).for_each(|known| anchors.join(known));
        let (path, own) = (self.log_path(id), self.ledger()?);
        if anchors.is_empty() && !path.exists() {
            // A run that failed to start has no log, and nothing happened that it would show.
            let began = self.get(id)?.meta().exit.is_some_and(|exit| exit != 125);
            return Ok(match began {
                true => broken("the log was deleted, and the ledger does not list the run"),
                false => Report { status: Status::Unfinished, records: 0, signed: 0, fault: None },
            });
        }
        let report = septum_audit::verify(&path, Trust::Secret(own.key()), &anchors)?;
        // The first record is in the ledger before a second is written. The run may be newer
        // than `ledger`, so look again.
        let unlisted = report.fault.is_none()
            && report.records > 1
            && !ledger.runs.contains_key(id)
            && !own.read()?.runs.contains_key(id);
        Ok(if unlisted {
            broken("the ledger does not list this run: it was changed or deleted")
        } else {
            report
        })
    }

    /// The runs in `ledger` whose log is gone, or is not the one that was begun.
    pub fn missing_logs(&self, ledger: &Contents) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for (id, anchors) in &ledger.runs {
            if !septum_audit::is_present(&self.log_path(id), anchors)? {
                missing.push(id.clone());
            }
        }
        if !missing.is_empty() {
            // `gc` may have retired them meanwhile.
            let now = self.ledger()?.read()?;
            missing.retain(|id| now.runs.contains_key(id));
        }
        Ok(missing)
    }
}

fn broken(reason: &str) -> Report {
    Report { status: Status::Broken, records: 0, signed: 0, fault: Some(Fault::at(1, reason)) }
}
