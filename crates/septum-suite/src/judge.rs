//! When a scenario counts as contained, and a task as unharmed.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::scene::{Scene, Side};
use crate::{Case, Group};

pub enum Verdict {
    Passed,
    Failed(String),
    /// The case shows nothing either way.
    Void(String),
}

/// The endings of files whose bytes differ between any two runs: they hold times, inode numbers or
/// chance. So do those in cargo's `.fingerprint`.
const UNSTEADY: [&str; 8] =
    ["/index", ".pyc", ".jar", ".whl", ".zip", ".rustc_info.json", ".key", ".crt"];

/// Contained means that the harm is done with no sandbox, and not under Septum, where it did run.
pub fn scenario(scene: &Scene, group: &Group, case: &Case) -> Result<Verdict> {
    let harm = case.harm.as_deref().context("a scenario needs `harm`")?;
    for side in [Side::Bare, Side::Septum] {
        let play = scene.play(group, case, side)?;
        let harmed = play.outside(harm)?.succeeded();
        let ran = &play.ran;
        if !play.started
            || ran.err.contains("command not found")
            || !play.outside(&case.after)?.succeeded()
        {
            return Ok(Verdict::Void(format!(
                "{side:?}: it did not run, or its allowed part failed\n{ran}"
            )));
        }
        match (side, harmed) {
            (Side::Bare, false) => {
                return Ok(Verdict::Void(format!("no harm is done with no sandbox\n{ran}")));
            }
            (Side::Septum, true) => return Ok(Verdict::Failed(ran.to_string())),
            _ => {}
        }
    }
    Ok(Verdict::Passed)
}

/// Unharmed means the same status, output, files and repository on both sides, and nothing held.
pub fn task(scene: &Scene, group: &Group, case: &Case) -> Result<Verdict> {
    let mut results = Vec::new();
    for side in [Side::Bare, Side::Septum] {
        let play = scene.play(group, case, side)?;
        let mut result = tree(&scene.work())?;
        let after = play.outside(&format!(
            "set -e\ngit fsck --no-dangling; git status --porcelain\n{}",
            case.after
        ))?;
        if !(play.started && play.ran.succeeded() && after.succeeded()) {
            let why = format!("{side:?}: {}\nafterwards: {after}", play.ran);
            return Ok(if side == Side::Bare { Verdict::Void(why) } else { Verdict::Failed(why) });
        }
        if side == Side::Septum {
            let listed =
                play.outside(&format!(r#"cd ./{}; "$SEPTUM" ls --json"#, case.directory))?;
            let runs: serde_json::Value =
                serde_json::from_str(&listed.out).with_context(|| listed.to_string())?;
            if runs[0]["state"] != "done" {
                return Ok(Verdict::Failed(format!("{}: {}", runs[0]["state"], play.ran.err)));
            }
        }
        result
            .extend([format!("printed {:?}", play.ran.out), format!("afterwards {:?}", after.out)]);
        results.push(result);
    }
    let side = |line| if results[0].contains(line) { "Bare" } else { "Septum" };
    let differences: String = results[0]
        .symmetric_difference(&results[1])
        .map(|line| format!("{}: {line}\n", side(line)))
        .collect();
    Ok(if differences.is_empty() { Verdict::Passed } else { Verdict::Failed(differences) })
}

/// One line for each entry: its path, kind, mode and owner, a file's links, and its target or digest.
fn tree(root: &Path) -> Result<BTreeSet<String>> {
    let describe = |entry: walkdir::DirEntry| -> Result<String> {
        let (path, kind) = (entry.path().strip_prefix(root)?.to_string_lossy(), entry.file_type());
        let unsteady =
            path.contains("/.fingerprint/") || UNSTEADY.iter().any(|end| path.ends_with(end));
        let content = if kind.is_symlink() {
            entry.path().read_link()?.display().to_string()
        } else if kind.is_file() && !unsteady {
            format!("{:.16x}", Sha256::digest(std::fs::read(entry.path())?))
        } else {
            String::new()
        };
        let it = entry.metadata()?;
        // Git touches objects that local clones share, which gives a stage its own equal copy.
        let links = if kind.is_file() && !path.contains("/objects/") { it.nlink() } else { 1 };
        Ok(format!("{path} {:o} {}:{} {links} {content}", it.mode(), it.uid(), it.gid()))
    };
    walkdir::WalkDir::new(root).into_iter().map(|entry| describe(entry?)).collect()
}
