//! Each target takes any bytes, and panics if a parser does or if a promise about its result fails.
//!
//! `scripts/fuzz` searches for such bytes, starting from `seeds/TARGET/`. What it finds becomes a
//! seed, and the tests run every seed.
#![allow(clippy::unwrap_used, reason = "a panic is how a target reports")]

mod archive;
mod audit;
mod control;
mod git;
mod policy;
mod scores;
mod stage;

use septum_egress::fuzzing as egress;
use septum_project::fuzzing as project;

pub type Target = fn(&[u8]);

/// The target that `seeds/NAME/` is for.
pub fn target(name: &str) -> Option<Target> {
    Some(match name {
        "audit" => audit::records,
        "cards" => scores::cards,
        "control" => control::messages,
        "dns" => egress::dns,
        "dotenv" => project::secret_files,
        "git-config" => project::git_config,
        "git-repository" => git::repository,
        "http" => egress::http,
        "policy" => policy::file,
        "rules" => policy::rules,
        "stage" => stage::contents,
        "tls-hello" => egress::opening,
        "websocket" => egress::websocket,
        _ => return None,
    })
}
