//! The layer that a known agent gets: its own file, and either its model APIs or its login.

use std::collections::BTreeMap;
use std::env;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use septum_policy::{EnvName, Invalid, NetRule, Policy, Secret, SecretSource, text};
use serde::Deserialize;

use super::{Error, agent_settings, logins};
use crate::store::Store;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../profiles/", $name, ".toml")))),*] };
}

const AGENTS: &[(&str, &str)] = files!("aider", "claude", "codex", "gemini", "opencode");
const PARTS: &[(&str, &str)] = files!(
    "apis/anthropic",
    "apis/gemini",
    "apis/openai",
    "apis/openrouter",
    "logins/claude",
    "logins/codex",
    "logins/gemini"
);

/// The `[profile]` table, which says how the files fit together. The rest of each is a policy.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Links {
    /// Each is opened only if the person has a key for it: an API without a bound key would
    /// serve any key that the workload brought.
    apis: Vec<String>,
    /// Used where there is no key at all.
    login: Option<String>,
    /// Second names under which the agent looks for a key.
    aliases: BTreeMap<EnvName, EnvName>,
    /// Variables with a credential that the agent would use, and that the box does not get.
    withheld: Vec<EnvName>,
    /// Where a login's page is.
    site: String,
    /// The port on which a login waits for the browser, and the command that needs none.
    callback: Option<(u16, String)>,
    /// An API's usual host and path, and the variables that name another.
    base: String,
    base_from: Vec<EnvName>,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    AGENTS.iter().map(|(name, _)| *name)
}

/// The profile that `chosen`, or else the command's name, stands for.
pub(super) fn name(
    chosen: Option<&str>,
    command: &[String],
) -> Result<Option<&'static str>, Error> {
    let Some(chosen) = chosen else {
        let program = command.first().and_then(|program| Path::new(program).file_name());
        return Ok(names().find(|name| program == Some(name.as_ref())));
    };
    let known = names().find(|name| *name == chosen);
    if known.is_none() && chosen != "none" {
        let nearest = text::nearest(chosen, names().chain(["none"])).unwrap_or_default();
        return Err(Invalid::new("profile", chosen, format!("the nearest is `{nearest}`")).into());
    }
    Ok(known)
}

/// `later` is the merger of the trusted layers that will follow, which may hold a key or a URL.
/// Also gives what the person should know of their set-up.
pub(super) fn layer(
    name: &str,
    command: &[String],
    later: &Policy,
    store: &Store,
) -> Result<(Policy, Vec<String>), Error> {
    let (links, mut profile) = file(name);
    let (mut keyed, mut advice) = (false, Vec::new());
    let mut keys = Vec::new();
    for api in &links.apis {
        let (api_links, mut api) = file(&format!("apis/{api}"));
        let base = move_base(&api_links, &mut api, later)?;
        keys.extend(api.secrets.keys().take(1).map(ToString::to_string));
        if bind_keys(&mut api, &links.aliases, later) {
            keyed = true;
            if let Some(base) = base {
                let usual = format!("https://{}", api_links.base);
                let settings = profile.agent.settings.values_mut();
                for value in settings.flat_map(|settings| settings.set.values_mut()) {
                    agent_settings::edit_texts(value, &|it| (it == usual).then(|| base.clone()));
                }
                if let (true, Some(key)) = (base.starts_with("http://"), api.secrets.keys().next())
                {
                    advice.push(format!(
                        "{key} is sent only over HTTPS, so every request to your http:// gateway \
                         will be refused; give it an https:// address"
                    ));
                }
            }
            profile.merge(api);
        }
    }
    for dropped in links.withheld.iter().filter(|name| variable(name).is_some()) {
        if !later.env.pass.contains(dropped) && !later.secrets.contains_key(dropped) {
            advice.push(format!(
                "{dropped} stays outside the box; {name} uses an API key, or else its own login there"
            ));
        }
    }
    // A rule of the person's own may lead to a model that needs no key.
    if !keyed && links.login.is_none() && later.network.allow.is_empty() {
        advice.push(format!(
            "{name} can reach no model without a key; set one of {}",
            keys.join(", ")
        ));
    }
    if let (false, Some(login)) = (keyed, links.login) {
        let (links, mut login) = file(&format!("logins/{login}"));
        for api in &links.apis {
            let (api_links, mut api) = file(&format!("apis/{api}"));
            move_base(&api_links, &mut api, later)?;
            api.secrets.clear();
            profile.merge(api);
        }
        let logged_in = login.state.shared.iter().any(|path| logins::stored(store, path).exists());
        if !logged_in || command.iter().any(|word| word == "login") {
            advice.extend(prepare_login(name, links, &mut login));
        }
        profile.merge(login);
    }
    Ok((profile, advice))
}

/// The callback's port is published only for a login, so that several runs can go at once.
fn prepare_login(
    name: &str,
    Links { site, callback, .. }: Links,
    login: &mut Policy,
) -> Vec<String> {
    let mut advice = vec![format!(
        "with no API key, {name} logs in by itself, apart from your login on the host. Open the \
         address that it prints in your browser, if that is on {site}"
    )];
    match callback {
        Some((port, _)) if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() => {
            login.network.publish.push(port)
        }
        Some((port, instead)) => advice.push(format!(
            "port {port} is in use, so the browser would hand the login to another program. End \
             that first, or use `septum run -- {instead}`"
        )),
        None => {}
    }
    advice
}

fn file(name: &str) -> (Links, Policy) {
    let parse = || {
        let (_, source) = AGENTS.iter().chain(PARTS).find(|(known, _)| *known == name)?;
        let mut table: toml::Table = source.parse().ok()?;
        let links = table.remove("profile").map_or(Ok(Links::default()), toml::Value::try_into);
        Some((links.ok()?, table.try_into().ok()?))
    };
    parse().expect("the profiles are built in, and a test loads each")
}

/// Keeps the API's secrets that have a value. Returns whether the person has any key for it.
fn bind_keys(api: &mut Policy, aliases: &BTreeMap<EnvName, EnvName>, later: &Policy) -> bool {
    let mut own = false;
    for (name, Secret { hosts, .. }) in std::mem::take(&mut api.secrets) {
        let names: Vec<_> = [&name].into_iter().chain(aliases.get(&name)).collect();
        own |= names.iter().any(|name| later.env.set.contains_key(*name));
        let source = |name: &&EnvName| match later.secrets.get(*name) {
            Some(secret) => Some(secret.clone()),
            None => variable(name)
                .map(|_| Secret { from: SecretSource::Env((*name).clone()), hosts: hosts.clone() }),
        };
        if let Some(secret) = names.iter().find_map(source) {
            api.secrets.extend(names.into_iter().map(|name| (name.clone(), secret.clone())));
        }
    }
    own || !api.secrets.is_empty()
}

/// Points the API's rules and keys at the person's gateway, if they have one, and returns its URL.
fn move_base(links: &Links, api: &mut Policy, later: &Policy) -> Result<Option<String>, Error> {
    let given = |name| later.env.set.get(name).cloned().or_else(|| variable(name));
    let Some((name, url)) = links.base_from.iter().find_map(|name| Some((name, given(name)?)))
    else {
        return Ok(None);
    };
    // The value is not repeated: it could hold a password.
    let invalid = || Invalid::new("base URL", name, "set it to https://HOST[:PORT][/PATH]");
    let base = url.strip_prefix("https://").or(url.strip_prefix("http://")).ok_or_else(invalid)?;
    let mut base = base.trim_end_matches('/');
    if !links.base.contains('/') {
        // Some agents want the API's version in the URL, and the rules have it already.
        base = base.trim_end_matches("/v1");
    }
    if base.contains(['*', '"', '\\']) || base.contains(char::is_whitespace) {
        return Err(invalid().into());
    }
    let host: NetRule = base.split('/').next().unwrap_or(base).parse().map_err(|_| invalid())?;
    let targets = api.network.body.values_mut().flat_map(|rule| &mut rule.to);
    for rule in api.network.allow.iter_mut().chain(targets) {
        *rule = rule.to_string().replacen(&links.base, base, 1).parse().map_err(|_| invalid())?;
    }
    api.secrets.values_mut().for_each(|secret| secret.hosts = vec![host.clone()]);
    api.env.set.extend(links.base_from.iter().map(|name| (name.clone(), url.clone())));
    Ok(Some(url))
}

fn variable(name: &EnvName) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_loads_and_its_links_lead_somewhere() {
        for (name, _) in super::AGENTS.iter().chain(super::PARTS) {
            let (links, policy) = super::file(name);
            assert_ne!(policy, Default::default());
            let apis = links.apis.iter().map(|api| format!("apis/{api}"));
            apis.chain(links.login.map(|login| format!("logins/{login}")))
                .for_each(|part| drop(super::file(&part)));
        }
    }
}
