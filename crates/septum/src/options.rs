//! The options of `run`, `start` and `mcp`. Each has its key in the policy.

use std::ffi::OsStr;
use std::net::IpAddr;
use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::builder::{PossibleValue, TypedValueParser};
use septum_policy::{
    Cpus, EnvName, HostName, Limits, Mode, NetRule, PathPattern, Policy, Secret, SecretSource,
    Size, Span,
};
use septum_run::Setup;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct RunOptions {
    /// A policy file, laid over the project's
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// An agent's profile, or `none`, where the command's name should not choose
    #[arg(long, value_name = "NAME", value_parser = ProfileName)]
    profile: Option<String>,
    /// A name by which other commands find the run
    #[arg(long)]
    name: Option<String>,
    /// Keep what `septum replay` needs
    #[arg(long)]
    record: bool,

    #[command(flatten, next_help_heading = "Changes")]
    mode: ModeFlags,
    /// Hold all changes if one lies outside these patterns, which start at the project's root
    #[arg(long, value_name = "PATTERN")]
    only: Vec<PathPattern>,
    /// Hold all changes if more files than this change
    #[arg(long, value_name = "N")]
    max_files: Option<u64>,
    /// Hold all changes if more lines than this are added and removed
    #[arg(long, value_name = "N")]
    max_lines: Option<u64>,

    #[command(flatten, next_help_heading = "Access")]
    access: Access,
    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitFlags,
    #[command(flatten, next_help_heading = "Identity, for rules and the audit log")]
    identity: Identity,
}

#[derive(clap::Args, Clone, Debug, Default)]
#[group(multiple = false)]
struct ModeFlags {
    /// Apply the changes when the command ends (the default, but for an agent on a terminal)
    #[arg(long)]
    staged: bool,
    /// Apply nothing until `septum apply`
    #[arg(long)]
    hold: bool,
    /// Drop the changes
    #[arg(long)]
    discard: bool,
    /// Write straight to the project; `septum undo` still works
    #[arg(long)]
    live: bool,
}

#[derive(clap::Args, Clone, Debug, Default)]
struct Access {
    /// Allow [METHOD,… ]HOST[:PORT][/PATH]; no port means 80 and 443, and '*' any public host
    #[arg(long, value_name = "RULE")]
    allow_net: Vec<NetRule>,
    /// Deny this, whatever else allows it
    #[arg(long, value_name = "RULE")]
    deny_net: Vec<NetRule>,
    /// Pin a name to an address, and permit that address for it
    #[arg(long, value_name = "HOST=IP", value_parser = pin)]
    resolve: Vec<(HostName, IpAddr)>,
    /// Show a port of the box on the host's localhost
    #[arg(long, value_name = "PORT", value_parser = port)]
    publish: Vec<u16>,
    /// Give the box a stand-in for the variable NAME, and HOST the real value
    #[arg(long, value_name = "NAME@HOST", value_parser = secret)]
    secret: Vec<(EnvName, Secret)>,
    /// Pass a variable into the box, or set it
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(EnvName, Option<String>)>,
    /// Show a path read-only
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Show a path writable; its changes are staged and gated like the project's
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Hide the project's files that match
    #[arg(long, value_name = "PATTERN")]
    hide: Vec<PathPattern>,
    /// Let the box reach a Unix socket of the host's
    #[arg(long, value_name = "PATH")]
    socket: Vec<PathBuf>,
}

#[derive(clap::Args, Clone, Debug, Default)]
struct LimitFlags {
    /// Memory for the whole box, such as 2GiB
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// Processors, such as 2 or 0.5
    #[arg(long, value_name = "N")]
    cpus: Option<Cpus>,
    /// Processes and threads
    #[arg(long, value_name = "N", value_parser = positive)]
    pids: Option<NonZeroU64>,
    /// Open files for each process
    #[arg(long, value_name = "N", value_parser = positive)]
    open_files: Option<NonZeroU64>,
    /// What the box may write, such as 5GiB
    #[arg(long, value_name = "SIZE")]
    disk: Option<Size>,
    /// End the run after this long, such as 30m
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
}

#[derive(clap::Args, Clone, Debug, Default)]
struct Identity {
    /// On whose behalf the run acts
    #[arg(long)]
    actor: Option<String>,
    /// To whom the run belongs; see `septum lease revoke --tenant`
    #[arg(long)]
    tenant: Option<String>,
    /// Ties the run's records to a trace of yours
    #[arg(long, value_name = "ID")]
    trace_id: Option<String>,
}

impl RunOptions {
    /// A run with these options, and no command yet.
    pub fn setup(&self) -> Setup {
        Setup { flags: self.layer(), policy_file: self.policy.clone(), ..Setup::default() }
    }

    /// The flags as the policy's last layer.
    pub fn layer(&self) -> Policy {
        let Self {
            name, record, mode, only, max_files, max_lines, access, limits, identity, ..
        } = self.clone();
        let mut layer = Policy::default();
        layer.agent.profile.clone_from(&self.profile);

        let run = &mut layer.run;
        (run.name, run.record, run.mode) = (name, record, mode.chosen());
        (run.actor, run.tenant, run.trace_id) =
            (identity.actor, identity.tenant, identity.trace_id);

        layer.changes.only = (!only.is_empty()).then(|| only.into_iter().collect());
        (layer.changes.max_files, layer.changes.max_lines) = (max_files, max_lines);

        let LimitFlags { memory, cpus, pids, open_files, disk, timeout } = limits;
        layer.limits = Limits { memory, cpus, pids, open_files, disk, timeout };

        let (network, files) = (&mut layer.network, &mut layer.files);
        (network.allow, network.deny) = (access.allow_net, access.deny_net);
        (network.publish, network.sockets) = (access.publish, access.socket);
        network.resolve.extend(access.resolve);
        (files.read, files.write, files.hide.0) = (access.read, access.write, access.hide);
        for (name, secret) in access.secret {
            let hosts = secret.hosts.clone();
            layer
                .secrets
                .entry(name)
                .and_modify(|known| known.hosts.extend(hosts))
                .or_insert(secret);
        }
        for (name, value) in access.env {
            match value {
                Some(value) => drop(layer.env.set.insert(name, value)),
                None => layer.env.pass.push(name),
            }
        }
        layer
    }
}

impl ModeFlags {
    fn chosen(&self) -> Option<Mode> {
        let Self { staged, hold, discard, live } = *self;
        [(staged, Mode::Staged), (hold, Mode::Hold), (discard, Mode::Discard), (live, Mode::Live)]
            .into_iter()
            .find_map(|(given, mode)| given.then_some(mode))
    }
}

fn port(text: &str) -> anyhow::Result<u16> {
    let port = text.parse().ok().filter(|port| *port > 0);
    port.context("write one port from 1 to 65535; it is the same in the box and on the host")
}

pub fn positive(text: &str) -> anyhow::Result<NonZeroU64> {
    text.parse().ok().context("write a whole number above zero")
}

fn pin(text: &str) -> anyhow::Result<(HostName, IpAddr)> {
    let (host, address) = text.split_once('=').context("write HOST=IP")?;
    let address = address.parse::<HostName>()?.ip().context("no IP address follows the `=`")?;
    Ok((host.parse()?, address))
}

fn secret(text: &str) -> anyhow::Result<(EnvName, Secret)> {
    let (name, hosts) = text.split_once('@').context("write NAME@HOST")?;
    let name: EnvName = name.parse()?;
    let hosts = hosts.split(',').map(str::parse).collect::<Result<_, _>>()?;
    let secret = Secret::new(SecretSource::Env(name.clone()), hosts).map_err(|why| anyhow!(why))?;
    Ok((name, secret))
}

fn variable(text: &str) -> anyhow::Result<(EnvName, Option<String>)> {
    Ok(match text.split_once('=') {
        Some((name, value)) => (name.parse()?, Some(value.to_owned())),
        None => (text.parse()?, None),
    })
}

/// Offers the names to help and completion. A wrong one is refused as it is in a policy file.
#[derive(Clone)]
struct ProfileName;

impl TypedValueParser for ProfileName {
    type Value = String;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        name: &OsStr,
    ) -> Result<String, clap::Error> {
        Ok(name.to_string_lossy().into())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(septum_run::config::profiles().chain(["none"]).map(PossibleValue::new)))
    }
}
