//! The gate of a live run. Its changes are in the real tree already, among the person's own, so
//! only those that are held alone are taken out again.

use std::path::{Path, PathBuf};

use septum_policy::PathSet;
use septum_policy::text::escape;

use super::budget::Budget;
use super::{Gate, examine, requests, rules};
use crate::batch::{Batch, Origin};
use crate::change::{Side, State};
use crate::error::Result;
use crate::put::{stand_ins_in_git, stray_stand_ins};
use crate::stage::Stage;
use crate::transaction::{self, Lock};

pub(super) fn conclude<'a>(
    stage: &'a Stage,
    gate: Option<Gate>,
    cut_short: Option<&str>,
    lock: &Lock,
) -> Result<Batch<'a>> {
    let mut batch = Batch::new(stage, stage.batch_dir(0), Origin::Live);
    batch.create_dir()?;
    crate::live::scan(&mut batch, None)?;
    examine(&mut batch, gate.map_or(&PathSet::default(), |gate| &gate.policy.changes.protect))?;
    let mut objection = rules::destruction(&batch);
    if let Some(gate) = gate.filter(|_| cut_short.is_none()) {
        if objection.is_none() && Gate::limits_drift(gate.policy) {
            let progress = stage.progress();
            let budget = Budget { policy: gate.policy, progress: &progress };
            objection = budget.measure(&batch).ok().and_then(|spent| budget.objection(&spent));
        }
        requests::ask(&mut batch, gate, |_| true);
    }
    if (objection.is_some() || cut_short.is_some()) && batch.listed().next().is_some() {
        // Whoever cut the run short has said why.
        let (id, why) = (stage.id(), objection.map(|why| why + "; ").unwrap_or_default());
        let remark =
            format!("{why}a live run's changes are in place: `septum undo {id}` takes them back");
        batch.remarks.push(escape(&remark).into());
    }
    for change in &mut batch.ledger.changes {
        change.picked = change.concern.is_some() && !stage.is_the_persons(change);
    }
    batch.close_picks(Side::Before);
    let strays = stray_stand_ins(&batch, |change| !change.picked);
    batch.remarks.extend(strays.into_iter().chain(stand_ins_in_git(&batch)));
    batch.keep_copies(Side::After, |change| !change.picked)?;
    batch.keep_copies(Side::Before, |change| change.picked)?;
    batch.ledger.moved = crate::disk::now();
    transaction::run(&mut batch, Side::Before, State::Held, lock)?;
    Ok(batch)
}

impl Stage {
    /// The changes at or beneath `path`, in a live tree, that would be held alone, and why.
    pub fn judge(&self, path: &Path, protect: &PathSet) -> Result<Vec<(PathBuf, String)>> {
        let mut batch = Batch::temporary(self, Origin::Live)?;
        let Some(top) = self.locate(path) else { return Ok(Vec::new()) };
        crate::live::scan(&mut batch, Some(&top))?;
        rules::hold_alone(&mut batch, protect)?;
        let inside = batch.changes().iter().filter(|change| change.path.within(&top.1));
        Ok(inside.filter_map(|change| Some((self.full(change), change.concern.clone()?))).collect())
    }
}
