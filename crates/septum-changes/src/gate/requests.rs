//! Puts changes to the policy as requests.

use septum_policy::text::escape;
use septum_policy::{Capability, Request, Verdict};

use super::Gate;
use crate::batch::Batch;
use crate::change::{Change, Class, Side};

/// Beyond this many changes, new and deleted directories are asked for as a whole.
const ONE_BY_ONE: usize = 1000;

/// Asks for every change, and gives those that are refused their reason. One that `passes` does not
/// pick needs a person, for the batch's reason. A lease covers all beneath a directory, so where no
/// Rego looks at single paths, one request stands for a directory of build output or of git's files.
pub(super) fn ask(batch: &mut Batch, gate: Gate, passes: impl Fn(&Change) -> bool) {
    let (mut requests, mut spans) = (Vec::new(), Vec::new());
    let (many, reason) = (batch.changes().len() > ONE_BY_ONE, batch.ledger.reason.clone());
    let mut at = 0;
    while let Some(change) = batch.changes().get(at) {
        let inside = batch.subtree(at);
        let alike = |other: &Change| {
            other.class == change.class
                && other.concern.is_none()
                && passes(other) == passes(change)
        };
        let comes_or_goes = change.is_dir(Side::Before) != change.is_dir(Side::After);
        let whole = gate.policy.rules.programs.is_empty()
            && inside.len() > 1
            && (change.class != Class::Work || many && comes_or_goes)
            && batch.changes()[inside.clone()].iter().all(alike)
            && batch.changes()[inside.clone()].iter().any(Change::matters)
            && gate.authority.preview(&request(batch, change, None)) == Verdict::Allow;
        let span = if whole { inside } else { at..at + 1 };
        if whole || batch.is_listed(at) {
            let concern =
                change.concern.as_deref().or(reason.as_deref().filter(|_| !passes(change)));
            requests.push(request(batch, change, concern));
            spans.push(span.clone());
        }
        at = span.end;
    }
    for (answer, span) in gate.authority.authorize_all(&requests).into_iter().zip(spans) {
        let Err(refusal) = answer else { continue };
        for change in &mut batch.ledger.changes[span] {
            if !refusal.ask || change.concern.is_none() && reason.as_ref() != Some(&refusal.rule) {
                (change.concern, change.denied) =
                    (Some(escape(&refusal.rule).into()), !refusal.ask);
            }
        }
    }
}

fn request(batch: &Batch, change: &Change, concern: Option<&str>) -> Request {
    let (capability, operation) = match (change.before, change.after) {
        (_, None) => (Capability::FilesystemDelete, "delete"),
        (None, _) => (Capability::FilesystemWrite, "create"),
        _ => (Capability::FilesystemWrite, "modify"),
    };
    let resource = batch.stage.shown(change).to_string_lossy().into_owned();
    Request { concern: concern.map(str::to_owned), ..Request::new(capability, resource, operation) }
}
