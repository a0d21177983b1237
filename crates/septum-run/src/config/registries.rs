//! Learning where the person's package tools fetch from.
//!
//! Mirrors differ, and an index often keeps its files on a second host that no setting names. So
//! the tool is run in a box, in an empty directory, where it may read the hosts found so far. Each
//! host that it is refused is the next one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, thread};

use jiff::{SignedDuration, Timestamp};
use septum_policy::{NetRule, text};
use serde::{Deserialize, Serialize};

use super::{Ecosystem, Error, disk::replace};
use crate::store::Store;

/// An index, its port, its files, a redirect from there, and one round to see it succeed.
const ROUNDS: usize = 6;

/// What one tool needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registry {
    /// GET and HEAD only.
    pub rules: Vec<NetRule>,
    /// Why the trial fetch failed even so. A host may then be missing.
    pub trouble: Option<String>,
    learnt: Timestamp,
}

/// Tries each tool now, and remembers the result. `septum` is the path of the binary.
pub fn learn(kinds: &[&Ecosystem], septum: &Path, store: &Store) -> Result<Vec<Registry>, Error> {
    let learn = |kind: &Ecosystem| {
        let registry = try_out(kind, septum)?;
        replace(&cache(kind, store), &serde_json::to_vec(&registry).unwrap_or_default())?;
        Ok(registry)
    };
    thread::scope(|scope| {
        let trials: Vec<_> = kinds.iter().map(|kind| scope.spawn(|| learn(kind))).collect();
        trials
            .into_iter()
            .map(|trial| trial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// The rules for the kinds of project that `project` is, learnt anew where they have grown old.
pub(super) fn rules(project: &Path, septum: &Path, store: &Store) -> Result<Vec<NetRule>, Error> {
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for kind in Ecosystem::of(project) {
        let cached =
            fs::read(cache(kind, store)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        match cached.filter(Registry::is_fresh) {
            Some(registry) => known.push(registry),
            None => unknown.push(kind),
        }
    }
    known.extend(learn(&unknown, septum, store)?);
    Ok(known.into_iter().flat_map(|registry| registry.rules).collect())
}

impl Registry {
    fn is_fresh(&self) -> bool {
        let hours = if self.trouble.is_some() { 1 } else { 7 * 24 };
        Timestamp::now().duration_since(self.learnt) < SignedDuration::from_hours(hours)
    }
}

/// The name carries the format's version.
fn cache(kind: &Ecosystem, store: &Store) -> PathBuf {
    store.root().join("registries").join(format!("{}.v1.json", kind.name))
}

fn try_out(kind: &Ecosystem, septum: &Path) -> Result<Registry, Error> {
    let mut endpoints = BTreeSet::new();
    let mut trouble = None;
    for _ in 0..ROUNDS {
        let (failure, seen) = fetch(kind, septum, &rules_for(&endpoints))?;
        let known = endpoints.len();
        endpoints.extend(seen);
        trouble = failure;
        if trouble.is_none() || endpoints.len() == known {
            break;
        }
    }
    Ok(Registry { rules: rules_for(&endpoints), trouble, learnt: Timestamp::now() })
}

/// A host, and the port if the tool got as far as connecting.
type Endpoint = (String, Option<u16>);

fn rules_for(endpoints: &BTreeSet<Endpoint>) -> Vec<NetRule> {
    let has_port =
        |host: &String| endpoints.iter().any(|(other, port)| other == host && port.is_some());
    let targets = endpoints.iter().filter_map(|(host, port)| match port {
        None if has_port(host) => None,
        None | Some(80 | 443) => Some(host.clone()),
        Some(port) => Some(format!("{host}:{port}")),
    });
    let rules = targets
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|target| format!("GET,HEAD {target}").parse());
    rules.flatten().filter(|rule: &NetRule| rule.exact_host().is_some()).collect()
}

/// One trial, with a state directory of its own so that it leaves no run behind.
fn fetch(
    kind: &Ecosystem,
    septum: &Path,
    rules: &[NetRule],
) -> Result<(Option<String>, Vec<Endpoint>), Error> {
    let scratch =
        tempfile::tempdir().map_err(Error::io("create a directory in", &std::env::temp_dir()))?;
    let (project, store) =
        (scratch.path().join("empty"), Store::at(&scratch.path().join("state"))?);
    // Without a repository of its own, one that encloses the directory would be the project.
    for directory in ["objects", "refs"] {
        fs::create_dir_all(project.join(".git").join(directory))
            .map_err(Error::io("create", &project))?;
    }
    fs::write(project.join(".git/HEAD"), "ref: refs/heads/main\n")
        .map_err(Error::io("create", &project))?;
    let output = Command::new(septum)
        .args(["run", "--discard", "--profile", "none", "--timeout", "30s"])
        .args(rules.iter().map(|rule| format!("--allow-net={rule}")))
        .args(["--", "sh", "-c", kind.fetch])
        .current_dir(&project)
        .env("SEPTUM_HOME", store.root())
        .stdin(Stdio::null())
        .output()
        .map_err(Error::io("run", septum))?;

    let logs =
        store.ids()?.into_iter().filter_map(|id| fs::read_to_string(store.log_path(&id)).ok());
    let seen = logs.flat_map(|log| log.lines().filter_map(endpoint).collect::<Vec<_>>()).collect();
    let failure = (!output.status.success()).then(|| {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let mut lines = stderr.lines().map(str::trim);
        let telling =
            lines.clone().find(|line| line.to_lowercase().contains("error")).or(lines.next_back());
        text::escape(&text::shorten(telling.unwrap_or("it failed"), 200)).into_owned()
    });
    Ok((failure, seen))
}

fn endpoint(line: &str) -> Option<Endpoint> {
    let record: serde_json::Value = serde_json::from_str(line).ok()?;
    if record["event"] != "decision" || !record["capability"].as_str()?.starts_with("network.") {
        return None;
    }
    let rule: NetRule = record["resource"].as_str()?.split('/').next()?.parse().ok()?;
    Some((rule.exact_host()?.to_string(), rule.port()))
}
