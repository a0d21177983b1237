//! Septum's own tools.

mod access;
mod catalog;
mod commands;
mod edit;
mod escapes;
mod find;
mod git;
mod mixed;
mod pattern;
mod place;
mod read;
mod step;
mod text;
mod write;

pub use access::Petitions;
pub use catalog::labelled;
use catalog::{BUILTINS, Builtin};
pub use mixed::Committed;
use place::Place;
use rmcp::model::Tool;
use septum_policy::text::{escape, nearest};
use septum_policy::{Details, Policy};
pub use step::briefing;

use crate::Error;
use crate::reply::{Failure, Reply};
use crate::session::{Call, Pace, Session};

/// A file up to this size is read and labelled in about a millisecond.
const SMALL: i64 = 256 << 10;

/// Every tool, offered or not.
pub fn list(session: &Session) -> Vec<Tool> {
    let entries = &session.run.policy().tools;
    let builtins =
        BUILTINS.iter().filter(|it| builtin(session, it.name).is_some()).map(Builtin::describe);
    let entries = entries.iter().filter(|(name, _)| builtin(session, name).is_none());
    builtins.chain(entries.map(|(name, entry)| catalog::describe_entry(name, entry))).collect()
}

/// A misspelt name in the allow list would take its tool away unnoticed.
pub fn check_names(policy: &Policy) -> Result<(), Error> {
    let known =
        || BUILTINS.iter().map(|tool| tool.name).chain(policy.tools.keys().map(String::as_str));
    match policy.mcp.tools.iter().flatten().find(|name| known().all(|it| it != *name)) {
        Some(name) => Err(Error::UnknownTool {
            typed: escape(name).into(),
            nearest: nearest(name, known()).unwrap_or_default().into(),
        }),
        None => Ok(()),
    }
}

pub fn exists(session: &Session, name: &str) -> bool {
    builtin(session, name).is_some() || session.run.policy().tools.contains_key(name)
}

pub fn pace(session: &Session, call: &Call) -> Pace {
    let is_small = || {
        let path = call.arguments.get("path")?.as_str()?;
        let path = std::path::Path::new(path);
        let stat =
            session.view.stat(path.strip_prefix(session.view.root()).unwrap_or(path)).ok()?;
        (stat.st_size <= SMALL && rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file())
            .then_some(())
    };
    match builtin(session, &call.name).map_or(Pace::Command, |tool| tool.pace) {
        // Rego may ask a person.
        Pace::Instant if session.has_rego() || is_small().is_none() => Pace::Look,
        pace => pace,
    }
}

/// Tells the rules which file a call is going to read or write.
pub fn foresee(session: &Session, call: &Call, details: &mut Details) {
    let files = match builtin(session, &call.name).map(|tool| tool.pace) {
        Some(Pace::Instant) => &mut details.files_read,
        Some(Pace::Change) => &mut details.files_written,
        _ => return,
    };
    let path = call.arguments.get("path").and_then(|path| path.as_str());
    let place =
        path.and_then(|path| Place::locate(session, path, call.name != "delete_file").ok()?);
    files.extend(place.map(|place| place.name));
}

pub fn call(session: &Session, call: &Call) -> Result<Reply, Failure> {
    builtin(session, &call.name).map_or(commands::entry as _, |tool| tool.run)(session, call)
}

/// An entry of `[tools]` takes the place of a tool of the same name.
fn builtin(session: &Session, name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|tool| tool.name == name && !session.run.policy().tools.contains_key(name))
}
