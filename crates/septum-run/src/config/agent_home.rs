//! The files that an agent finds in the box's home.
//!
//! The host's own state directory is only read, and only for instructions and listed settings.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use septum_policy::Policy;

use super::logins::{self, Login};
use super::{AgentState, Error, agent_settings, disk};
use crate::store::Store;

const MAX_INSTRUCTIONS: usize = 500;
const MAX_DEPTH: usize = 4;
/// Paths in the home, the variables that move them on the host, and where they are beneath those.
const MOVED: [(&str, &str, &str); 5] = [
    (".claude", "CLAUDE_CONFIG_DIR", ""),
    (".claude.json", "CLAUDE_CONFIG_DIR", ".claude.json"),
    (".codex", "CODEX_HOME", ""),
    (".gemini", "GEMINI_CLI_HOME", ".gemini"),
    (".config", "XDG_CONFIG_HOME", ""),
];

/// A file for the box's home. It goes over what the project's earlier runs kept at that path.
pub struct Seed {
    /// Relative to the home.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// Instructions, settings and the shared login. `kept` is the home as the project's earlier runs
/// left it. Also gives what is to become of them. Costs nothing for a policy without them.
pub fn seeds(
    policy: &Policy,
    store: &Store,
    home: &Path,
    kept: &Path,
    stand_ins: &BTreeMap<String, String>,
) -> Result<(Vec<Seed>, AgentState), Error> {
    let mut seeds = Vec::new();
    let mut state = AgentState { keep: policy.state.keep.clone(), ..AgentState::default() };
    for path in &policy.agent.instructions {
        instructions(home, path, MAX_DEPTH, &mut seeds);
    }
    seeds.retain(|seed| kept.join(&seed.path).symlink_metadata().is_err());
    for (path, wanted) in &policy.agent.settings {
        let composed = agent_settings::compose(path, wanted, &on_host(home, path), kept, stand_ins);
        if let Some((text, given)) = composed {
            seeds.push(Seed { path: path.clone(), bytes: text.into() });
            state.given.insert(path.clone(), given);
        }
    }
    for path in &policy.state.shared {
        let stored = logins::stored(store, path);
        let bytes = match fs::read(&stored).map_err(Error::io("read", &stored)) {
            Err(error) if error.is_absent() => None,
            bytes => Some(bytes?),
        };
        state.logins.push(Login::new(path, bytes.as_deref()));
        seeds.extend(bytes.map(|bytes| Seed { path: path.clone(), bytes }));
    }
    Ok((seeds, state))
}

/// Where the host has what the box has at `path` in its home.
pub(super) fn on_host(home: &Path, path: &Path) -> PathBuf {
    let moved = MOVED.iter().find_map(|(usual, variable, beneath)| {
        let rest = path.strip_prefix(usual).ok()?;
        let base = std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute())?;
        Some(base.join(beneath).join(rest).components().collect())
    });
    moved.unwrap_or_else(|| home.join(path))
}

/// Links are followed, since dotfiles often are links, but only to Markdown.
fn instructions(home: &Path, path: &Path, depth: usize, seeds: &mut Vec<Seed>) {
    let real = disk::real(&on_host(home, path));
    if real.is_file() && real.extension().is_some_and(|extension| extension == "md") {
        seeds.extend(
            disk::text(&real, None).map(|text| Seed { path: path.to_owned(), bytes: text.into() }),
        );
    } else if let (1.., Ok(entries)) = (depth, fs::read_dir(&real)) {
        for entry in entries.flatten() {
            if seeds.len() < MAX_INSTRUCTIONS {
                instructions(home, &path.join(entry.file_name()), depth - 1, seeds);
            }
        }
    }
}
