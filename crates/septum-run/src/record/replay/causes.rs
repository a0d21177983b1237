//! What a replay is known to lack, and so may explain a difference.

use super::script::Script;
use crate::record::evidence::is_mask;
use crate::record::format::{Change, Origin, Start};

/// How many files a note names.
const NAMED: usize = 10;

pub fn notes(start: &Start, script: &Script) -> Vec<String> {
    let is_edited = |change: &&Change| match change.origin {
        Origin::Box => false,
        Origin::Host => true,
        Origin::Both => !script.has_applied,
    };
    let mut edited: Vec<_> = script.changes.iter().flatten().filter(is_edited).collect();
    edited.sort_by_key(|it| (it.ignored || it.path.path().starts_with(".git"), &it.path));
    let mut files: Vec<_> = edited.iter().take(NAMED).map(|change| change.path.lossy()).collect();
    files.extend((edited.len() > NAMED).then(|| format!("and {} more", edited.len() - NAMED)));
    let masked = start.env.iter().filter(|(_, value)| is_mask(value.lossy().trim()));
    let causes = [
        ("edited on the host during the recording, and replayed as at its start", files),
        (
            "masked in the recording as secrets, so the replay had other values",
            masked.map(|(name, _)| name.lossy()).collect(),
        ),
    ];
    let known = causes.into_iter().filter(|(_, names)| !names.is_empty());
    known.map(|(cause, names)| format!("{cause}: {}", names.join(", "))).collect()
}
