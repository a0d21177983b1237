//! `[secrets.NAME]`: where a value comes from, and which hosts may receive it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{EnvName, HostName, NetRule, Span};

/// A value that the box knows only by a stand-in. Binding it to a host does not allow that host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Secret {
    pub from: SecretSource,
    /// `HOST[:PORT]`, each; see [`Self::binds`].
    pub hosts: Vec<NetRule>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SecretSource {
    Env(EnvName),
    File(PathBuf),
    /// Run on the host; its output is good for `ttl`, or else for the whole run.
    Command {
        argv: Vec<String>,
        ttl: Option<Span>,
    },
}

impl Secret {
    /// Checks that each of `hosts` is a name or a wildcard over one, with at most a port.
    pub fn new(from: SecretSource, hosts: Vec<NetRule>) -> Result<Self, &'static str> {
        if hosts.is_empty() || hosts.iter().any(|host| host.is_http() || host.is_any_host()) {
            return Err("a secret needs one or more hosts, each HOST[:PORT] and none of them `*`");
        }
        Ok(Self { from, hosts })
    }

    /// Whether the real value may go there. An entry without a port binds every port.
    pub fn binds(&self, host: &HostName, port: u16) -> bool {
        let binds_port = |rule: &NetRule| rule.port().is_none_or(|only| only == port);
        self.hosts.iter().any(|rule| rule.covers_host(host.as_str()) && binds_port(rule))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `from` and `hosts`")]
struct Written {
    from: WrittenSource,
    hosts: Vec<NetRule>,
    ttl: Option<Span>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table, as in from = { env = "NAME" }"#)]
struct WrittenSource {
    env: Option<EnvName>,
    file: Option<PathBuf>,
    command: Option<Vec<String>>,
    ttl: Option<Span>,
}

impl TryFrom<Written> for Secret {
    type Error = &'static str;

    fn try_from(Written { from, hosts, ttl }: Written) -> Result<Self, Self::Error> {
        let from = match (from.env, from.file, from.command, from.ttl.or(ttl)) {
            (Some(name), None, None, None) => SecretSource::Env(name),
            (None, Some(path), None, None) => SecretSource::File(path),
            (None, None, Some(argv), ttl) if !argv.is_empty() => {
                SecretSource::Command { argv, ttl }
            }
            _ => return Err("`from` takes one of `env`, `file`, or `command` with its `ttl`"),
        };
        Self::new(from, hosts)
    }
}

impl From<Secret> for Written {
    fn from(secret: Secret) -> Self {
        let mut from = WrittenSource::default();
        match secret.from {
            SecretSource::Env(name) => from.env = Some(name),
            SecretSource::File(path) => from.file = Some(path),
            SecretSource::Command { argv, ttl } => (from.command, from.ttl) = (Some(argv), ttl),
        }
        Self { from, hosts: secret.hosts, ttl: None }
    }
}
