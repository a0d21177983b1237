//! The closing words on a run's changes.

use septum_run::review::{Outcome, count};
use septum_run::store::Store;

use crate::report::remark;

/// Says what became of the changes of the run `id`.
#[allow(dead_code)]
pub fn conclude(_store: &Store, id: &str, outcome: &Outcome) -> anyhow::Result<()> {
    outcome.remarks.iter().for_each(remark);
    if let Some(reason) = &outcome.reason {
        remark(format!("all changes are held: {reason}"));
    }
    for held in &outcome.concerns {
        remark(format!("held {}: {}", held.path, held.reason));
    }
    if outcome.has_held() {
        remark(format!("{} held: `septum diff {id}`", count(outcome.held, "change")));
    }
    Ok(())
}
