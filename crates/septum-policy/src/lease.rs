//! Leases. Every grant is one, those of the policy too, and nothing is allowed without one.

use std::{fmt, path::Path, path::PathBuf, time::SystemTime};

use serde_json::Value;

use crate::Capability::{self, *};
use crate::invocation::Invocation;
use crate::{CommandRule, Invalid, NetRule, PathPattern, Payload, Policy, Request};

/// Who asks. The supervisor says so; a request cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    /// 0 is the run; a command with grants of its own has another number.
    pub id: u64,
    /// Whether the run's network leases serve this subject too.
    pub inherits_network: bool,
}

#[derive(Clone, Debug)]
pub struct Lease {
    pub id: String,
    /// The [`Subject::id`] that holds it.
    pub subject: u64,
    pub capability: Capability,
    pub grant: Grant,
    /// Empty for all.
    pub operations: Vec<String>,
    /// None for the end of the run.
    pub expires: Option<SystemTime>,
    /// How many more requests it may allow.
    pub uses: Option<u64>,
    pub revoked: bool,
}

/// The resources that a lease covers.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    All,
    /// Whatever is staged, less the trees that have leases of their own.
    Project {
        except: Vec<PathBuf>,
    },
    Tree(PathBuf),
    Paths(PathPattern),
    Net(NetRule),
    Command(CommandRule),
    Name(String),
    /// Every tool that `[mcp]` offers.
    Tools,
    /// One question that a person answered for the rest of the run. Such a lease also settles
    /// the `ask` rules that raised it.
    Answered {
        /// See [`Request::target`].
        target: String,
        args: Option<Value>,
        cwd: Option<String>,
        payload: Option<Payload>,
    },
}

impl Subject {
    pub const RUN: Self = Self { id: 0, inherits_network: true };
}

impl Lease {
    /// A lease of the run's, for all operations and without an end. Whoever keeps it sets `id`.
    pub fn new(capability: Capability, grant: Grant) -> Self {
        let (id, operations) = (String::new(), Vec::new());
        Self {
            id,
            subject: 0,
            capability,
            grant,
            operations,
            expires: None,
            uses: None,
            revoked: false,
        }
    }

    /// A lease from what a person typed. `resource` has the syntax of the policy's own entries.
    pub fn parse(capability: Capability, resource: &str) -> Result<Self, Invalid> {
        let grant = match capability {
            NetworkConnect if resource.starts_with("unix:") || resource.starts_with("publish:") => {
                Grant::Name(resource.to_owned())
            }
            NetworkConnect | NetworkFetch => Grant::Net(resource.parse()?),
            FilesystemRead | FilesystemWrite | FilesystemDelete if resource.starts_with('/') => {
                Grant::Tree(resource.trim_end_matches("/**").into())
            }
            FilesystemRead | FilesystemWrite | FilesystemDelete => Grant::Paths(resource.parse()?),
            _ if resource == "*" => Grant::All,
            ProcessExec => Grant::Command(resource.parse()?),
            SecretUse | ToolCall | AuditRead => Grant::Name(resource.to_owned()),
        };
        Ok(Self::new(capability, grant))
    }

    /// Limits it to these operations. A misspelt one would make a lease that allows nothing.
    pub fn limited_to(self, operations: &[String]) -> Result<Self, Invalid> {
        let known = match self.capability {
            NetworkConnect | NetworkFetch => {
                "connect accept GET HEAD POST PUT PATCH DELETE OPTIONS"
            }
            FilesystemRead | AuditRead => "read",
            FilesystemWrite => "create modify",
            FilesystemDelete => "delete",
            ProcessExec => "exec",
            SecretUse => "inject",
            ToolCall => "call",
        };
        let is_known = |given: &&String| known.split(' ').any(|o| o.eq_ignore_ascii_case(given));
        match operations.iter().find(|given| !is_known(given)) {
            Some(odd) => {
                Err(Invalid::new("operation", odd, format!("{} has: {known}", self.capability)))
            }
            None => Ok(Self { operations: operations.to_vec(), ..self }),
        }
    }

    /// The lease for one entry of `[network] allow` or `ask`.
    pub fn for_rule(rule: NetRule) -> Self {
        Self::new(if rule.is_http() { NetworkFetch } else { NetworkConnect }, Grant::Net(rule))
    }

    /// The lease that answers `request`, and its exact repeats, from now on.
    pub fn answering(request: &Request) -> Self {
        let crate::Details { args, cwd, payload, .. } = request.details.clone();
        let grant = Grant::Answered { target: request.target(), args, cwd, payload };
        let lease = Self::new(request.capability, grant);
        Self { operations: vec![request.operation.clone()], ..lease }
    }

    /// Neither revoked nor expired. What it has already allowed may go on.
    pub fn stands(&self, now: SystemTime) -> bool {
        !self.revoked && self.expires.is_none_or(|end| now < end)
    }

    /// Able to allow one more request of `subject`.
    pub(crate) fn serves(&self, subject: Subject, now: SystemTime) -> bool {
        self.is_held_by(subject) && self.stands(now) && self.uses != Some(0)
    }

    pub(crate) fn is_held_by(&self, subject: Subject) -> bool {
        let network = matches!(self.capability, NetworkConnect | NetworkFetch);
        self.subject == subject.id || self.subject == 0 && (subject.inherits_network || !network)
    }

    /// Whether it is about this host and port, whatever methods and paths it grants there.
    pub(crate) fn opens(&self, host: &str, port: u16) -> bool {
        matches!(&self.grant, Grant::Net(rule) if rule.opens(host) && rule.covers_port(port))
    }

    /// Whether it names one host, not a wildcard.
    pub fn is_exact(&self) -> bool {
        matches!(&self.grant, Grant::Net(rule) if rule.exact_host().is_some())
    }

    pub(crate) fn covers(&self, request: &Request, execs: &[Invocation], policy: &Policy) -> bool {
        let (resource, details) = (request.resource.as_str(), &request.details);
        let operation = &request.operation;
        let operation_fits = || {
            self.operations.is_empty()
                || request.is_result()
                || self.operations.iter().any(|o| o.eq_ignore_ascii_case(operation))
        };
        match &self.grant {
            Grant::Net(rule) => {
                matches!(request.capability, NetworkConnect | NetworkFetch)
                    && rule.grants(request)
                    && (request.is_resolve() || operation_fits())
            }
            _ if self.capability != request.capability || !operation_fits() => false,
            Grant::All => true,
            Grant::Project { except } => !except.iter().any(|t| Path::new(resource).starts_with(t)),
            Grant::Tree(tree) => Path::new(resource).starts_with(tree) && !climbs(resource),
            Grant::Paths(pattern) => pattern.covers(resource) && !climbs(resource),
            Grant::Command(rule) => {
                execs.iter().any(|exec| rule.surely_matches(exec, &policy.commands.programs))
            }
            Grant::Name(name) => name == resource,
            Grant::Tools => policy.mcp.offers(resource),
            Grant::Answered { target, args, cwd, payload } => {
                (args, cwd, payload) == (&details.args, &details.cwd, &details.payload)
                    && request.is_repeatable()
                    && *target == request.target()
            }
        }
    }
}

fn climbs(path: &str) -> bool {
    path.split('/').any(|part| part == "..")
}

impl Policy {
    /// The policy's grants, each as a lease without an id.
    pub fn leases(&self) -> Vec<Lease> {
        let mut leases = Vec::new();
        let (read, write) = (&self.files.read, &self.files.write);
        for (capability, trees) in [
            (FilesystemWrite, write.clone()),
            (FilesystemDelete, write.clone()),
            (FilesystemRead, [&read[..], write].concat()),
        ] {
            leases.push(Lease::new(capability, Grant::Project { except: trees.clone() }));
            leases.extend(trees.into_iter().map(|tree| Lease::new(capability, Grant::Tree(tree))));
        }
        let commands = match &self.commands.allow {
            Some(rules) => rules.iter().cloned().map(Grant::Command).collect(),
            None => vec![Grant::All],
        };
        leases.extend(commands.into_iter().map(|grant| Lease::new(ProcessExec, grant)));
        leases.push(Lease::new(ToolCall, Grant::Tools));
        leases.push(Lease::new(AuditRead, Grant::All));

        let network = &self.network;
        leases.extend(network.allow.iter().chain(&network.ask).cloned().map(Lease::for_rule));
        let sockets = network.sockets.iter().map(|path| format!("unix:{}", path.display()));
        let ports = network.publish.iter().map(|port| format!("publish:{port}"));
        leases
            .extend(sockets.chain(ports).map(|name| Lease::new(NetworkConnect, Grant::Name(name))));
        let secrets = self.secrets.keys().map(|name| Grant::Name(name.to_string()));
        leases.extend(secrets.map(|grant| Lease::new(SecretUse, grant)));
        leases
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::All | Self::Tools => f.write_str("*"),
            Self::Project { .. } => f.write_str("**"),
            Self::Tree(tree) => tree.display().fmt(f),
            Self::Paths(pattern) => pattern.fmt(f),
            Self::Net(rule) => rule.fmt(f),
            Self::Command(rule) => rule.fmt(f),
            Self::Answered { target, payload: Some(Payload::Sha256(hash)), .. } => {
                write!(f, "{target} (body {hash:.12})")
            }
            Self::Name(text) | Self::Answered { target: text, .. } => f.write_str(text),
        }
    }
}
