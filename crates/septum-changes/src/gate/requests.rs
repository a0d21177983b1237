//! Puts changes to the policy as requests.

use septum_policy::{Authorize, Capability, Request, Verdict};

use crate::batch::Batch;
use crate::change::{Change, Class, Side};

/// Beyond this many changes, new and deleted directories are asked for as a whole.
const ONE_BY_ONE: usize = 1000;

/// Asks for every change, and gives those that are refused their reason. `hold` is why all of them
/// need a person. A lease covers all beneath a directory, so where no `rules` look at single paths,
/// one request stands for a directory of build output or of git's files.
pub(super) fn ask(batch: &mut Batch, authority: &dyn Authorize, hold: Option<&str>, rules: bool) {
    let (mut requests, mut spans) = (Vec::new(), Vec::new());
    let many = batch.changes().len() > ONE_BY_ONE;
    let mut at = 0;
    while let Some(change) = batch.changes().get(at) {
        let inside = batch.subtree(at);
        let alike = |other: &Change| other.class == change.class && other.concern.is_none();
        let comes_or_goes = change.is_dir(Side::Before) != change.is_dir(Side::After);
        let whole = !rules
            && inside.len() > 1
            && (change.class != Class::Work || many && comes_or_goes)
            && batch.changes()[inside.clone()].iter().all(alike)
            && batch.changes()[inside.clone()].iter().any(Change::matters)
            && authority.preview(&request(batch, change, None)) == Verdict::Allow;
        let span = if whole { inside } else { at..at + 1 };
        if whole || batch.is_listed(at) {
            requests.push(request(batch, change, change.concern.as_deref().or(hold)));
            spans.push(span.clone());
        }
        at = span.end;
    }
    for (answer, span) in authority.authorize_all(&requests).into_iter().zip(spans) {
        let Err(refusal) = answer else { continue };
        if !refusal.ask || hold != Some(&refusal.rule) {
            for change in &mut batch.ledger.changes[span] {
                (change.concern, change.denied) = (Some(refusal.rule.clone()), !refusal.ask);
            }
        }
    }
}

pub(crate) fn request(batch: &Batch, change: &Change, concern: Option<&str>) -> Request {
    let (capability, operation) = match (change.before, change.after) {
        (_, None) => (Capability::FilesystemDelete, "delete"),
        (None, _) => (Capability::FilesystemWrite, "create"),
        _ => (Capability::FilesystemWrite, "modify"),
    };
    let resource = batch.stage.shown(change).to_string_lossy().into_owned();
    Request { concern: concern.map(str::to_owned), ..Request::new(capability, resource, operation) }
}
