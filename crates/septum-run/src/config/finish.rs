//! What follows from the merged policy on this host.

use std::env;
use std::path::{Path, PathBuf};

use septum_policy::{EnvName, NetRule, PathPattern, Policy, SecretSource, text::escape};

use super::disk::{real, secret_scripts};

/// `files` are the policy files that were read.
pub(super) fn finish(
    policy: &mut Policy,
    project: &Path,
    mut files: Vec<PathBuf>,
    remarks: &mut Vec<String>,
) {
    // A run must not rewrite the next run's rules, or a script that is run on the host.
    files.extend(policy.rules.rego.iter().cloned().chain(secret_scripts(policy)));
    policy.changes.protect.0.extend(files.iter().flat_map(|file| patterns(file, project)));

    for tree in policy.files.write.iter_mut() {
        *tree = real(tree);
    }
    withhold_secrets(policy, project, remarks);
    find_programs(policy);
}

/// A secret reaches the box neither as a variable nor as a file of the project.
fn withhold_secrets(policy: &mut Policy, project: &Path, remarks: &mut Vec<String>) {
    let tools = policy.tools.values().flat_map(|tool| &tool.network);
    let open: Vec<&NetRule> =
        policy.network.allow.iter().chain(&policy.network.ask).chain(tools).collect();
    for (name, secret) in &policy.secrets {
        let is_secret =
            |passed: &EnvName| passed == name || secret.from == SecretSource::Env(passed.clone());
        for passed in policy.env.pass.extract_if(.., |passed| is_secret(passed)) {
            remarks.push(format!(
                "{passed} is a secret, so the box gets a stand-in and not its value"
            ));
        }
        if let SecretSource::File(file) = &secret.from {
            policy.files.hide.0.extend(patterns(file, project));
        }
        let reachable = |bound: &NetRule| {
            bound.exact_host().is_none_or(|host| open.iter().any(|rule| rule.matches_host(host)))
        };
        if !secret.hosts.iter().any(reachable) {
            let host = escape(&secret.hosts[0].to_string()).into_owned();
            remarks.push(format!(
                "{name} is bound to {host}, which is not allowed; add --allow-net {host}"
            ));
        }
    }
}

/// `sh` may really be `dash`, and `gcc` may be `x86_64-linux-gnu-gcc-12`.
fn find_programs(policy: &mut Policy) {
    let commands = &mut policy.commands;
    let lists =
        commands.allow.iter().chain(&commands.within).chain([&commands.ask, &commands.deny]);
    for name in lists.flatten().map(|rule| rule.program()) {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut places = env::split_paths(&path).map(|dir| dir.join(name));
        if let Some(found) = places.find(|place| place.is_absolute() && place.is_file()) {
            commands.programs.insert(name.to_owned(), real(&found).to_string_lossy().into_owned());
        }
    }
}

/// The patterns for `file`, by its name and by where that leads, as far as they are in the project.
fn patterns(file: &Path, project: &Path) -> Vec<PathPattern> {
    let named = file.parent().zip(file.file_name()).map(|(parent, name)| real(parent).join(name));
    let mut paths: Vec<_> =
        [file.to_owned()].into_iter().chain(named).chain([real(file)]).collect();
    paths.dedup();
    let inside = paths.iter().filter_map(|path| path.strip_prefix(project).ok()?.to_str());
    inside
        .filter(|path| !path.is_empty() && !path.split('/').any(|part| part == ".."))
        .map(PathPattern::literal)
        .collect()
}
