//! The one decision: leases grant, rules restrict, and any deny wins.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Capability::{FilesystemRead, NetworkConnect, NetworkFetch, ProcessExec};
use crate::invocation::Invocation;
use crate::{CommandRule, Denied, Grant, HostName, Lease, NetRule, Policy, Reach, Request};
use crate::{Subject, Verdict, remedy};

/// Everything besides the request that a decision depends on.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub policy: &'a Policy,
    pub leases: &'a [Lease],
    pub subject: Subject,
    pub now: SystemTime,
}

/// The reasons that the policy's Rego gave against a request. They can only restrict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objections {
    pub deny: Vec<String>,
    pub ask: Vec<String>,
}

/// `lease` is a place in [`Standing::leases`].
#[derive(Clone, Debug)]
pub enum Decision {
    Allow { lease: usize },
    Ask { lease: usize, rule: String },
    Deny(Denied),
}

/// Answers one request.
pub fn decide(standing: Standing, request: &Request, objections: &Objections) -> Decision {
    let Standing { policy, leases, subject, now } = standing;
    let ruled = request.capability == ProcessExec && !policy.commands.is_empty();
    let by_lease = || leases.iter().any(|lease| matches!(lease.grant, Grant::Command(_)));
    let execs = match ruled || request.capability == ProcessExec && by_lease() {
        true => Invocation::all_of(request),
        false => Vec::new(),
    };
    if let Some(denied) = denial(policy, request, &execs) {
        return Decision::Deny(denied);
    }
    if !objections.deny.is_empty() {
        return Decision::Deny(Denied::because(format!("Rego: {}", objections.deny.join("; "))));
    }

    // Of several leases, the one that settles most and costs least: it answers a question, names
    // the host, has no count to use up, and lasts longest.
    let answers = |lease: &Lease| matches!(lease.grant, Grant::Answered { .. });
    let covering = leases.iter().enumerate().filter(|(_, lease)| {
        lease.covers(request, &execs, policy) && !shadowed(policy, lease, request)
    });
    let serving = covering.clone().filter(|(_, lease)| match request.is_result() {
        true => lease.is_held_by(subject) && lease.stands(now),
        false => lease.serves(subject, now),
    });
    let rank = |l: &Lease| (l.is_exact(), l.uses.is_none(), l.expires.is_none(), l.expires);
    let (mut answered, mut best) = (false, None::<(usize, &Lease)>);
    for (at, lease) in serving {
        // An answer stands in for the person, not for the lease that it was asked under.
        if answers(lease) {
            answered = true;
        } else if best.is_none_or(|(_, best)| rank(lease) > rank(best)) {
            best = Some((at, lease));
        }
    }
    let Some((lease, _)) = best else {
        // Once a lease for some methods has lapsed, its connections are refused before any request.
        let endpoint = request.details.host.as_deref().zip(request.details.port);
        let endpoint = endpoint.filter(|_| request.capability == NetworkConnect);
        let near = leases.iter().filter(|l| endpoint.is_some_and(|(host, at)| l.opens(host, at)));
        let lapsed = (near.chain(covering.map(|(_, lease)| lease)))
            .rfind(|l| l.is_held_by(subject) && !l.serves(subject, now) && !answers(l));
        return Decision::Deny(remedy::without_lease(policy, request, &execs, lapsed, now));
    };

    let question = || match answered || request.is_resolve() {
        true => None,
        false => question(policy, request, &execs, objections),
    };
    match request.concern.clone().or_else(question) {
        Some(rule) => Decision::Ask { lease, rule },
        None => Decision::Allow { lease },
    }
}

/// How a connection has to be handled. See [`Reach`].
pub fn reach(standing: Standing, host: &HostName, port: u16) -> Reach {
    let Standing { policy, leases, subject, now } = standing;
    let mut open = leases
        .iter()
        .filter(|lease| lease.opens(host.as_str(), port) && lease.serves(subject, now));
    let whole = |lease: &Lease| {
        lease.operations.is_empty() && matches!(&lease.grant, Grant::Net(rule) if !rule.is_http())
    };
    if open.clone().next().is_none() {
        Reach::Closed
    } else if open.any(whole)
        && http_rule(policy, host.as_str(), port).is_none()
        && policy.rules.programs.is_empty()
    {
        Reach::Whole
    } else {
        Reach::Inspect
    }
}

impl Decision {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Allow { .. } => Verdict::Allow,
            Self::Ask { .. } => Verdict::Ask,
            Self::Deny(_) => Verdict::Deny,
        }
    }
}

impl Policy {
    /// Whether a command can be made to wait for a person.
    pub fn may_ask(&self) -> bool {
        let Self { network, commands, rules, .. } = self;
        [network.ask.len(), network.confirm.len(), commands.ask.len(), rules.programs.len()]
            != [0; 4]
    }

    /// Whether a rule looks at the JSON bodies sent there.
    pub fn reads_body(&self, host: &HostName, port: u16) -> bool {
        // Rego reaches the body by its name, or by taking the input as a whole.
        let reaches = |source: &String| {
            source.contains("body") || source.split("input").skip(1).any(|on| !on.starts_with('.'))
        };
        self.rules.programs.iter().flat_map(|program| program.files.values()).any(reaches)
            || body_targets(self).any(|rule| rule.covers_endpoint(host.as_str(), port))
    }
}

fn denial(policy: &Policy, request: &Request, execs: &[Invocation]) -> Option<Denied> {
    let reason = match request.capability {
        FilesystemRead => {
            format!("files.hide has `{}`", policy.files.hide.find(&request.resource)?)
        }
        NetworkConnect | NetworkFetch => return network_denial(policy, request),
        ProcessExec => {
            let (commands, programs) = (&policy.commands, &policy.commands.programs);
            let listed =
                |rule: &CommandRule| execs.iter().any(|e| rule.surely_matches(e, programs));
            match command_rule(policy, &commands.deny, execs) {
                Some(rule) => format!("commands.deny has `{rule}`"),
                None if commands.within.as_ref()?.iter().any(listed) => return None,
                None => return Some(remedy::unlisted(&commands.within, execs)),
            }
        }
        _ => return None,
    };
    Some(Denied::because(reason))
}

fn network_denial(policy: &Policy, request: &Request) -> Option<Denied> {
    let (network, details) = (&policy.network, &request.details);
    if let Some(rule) = network.deny.iter().find(|rule| rule.restricts(request)) {
        return Some(Denied::because(format!("network.deny has `{rule}`")));
    }
    let (host, port) = (details.host.as_deref()?, details.port?);
    if request.capability == NetworkConnect {
        let judge = match http_rule(policy, host, port) {
            Some(rule) => format!("the rule `{rule}`"),
            None if !policy.rules.programs.is_empty() && [80, 443].contains(&port) => "Rego".into(),
            None => return None,
        };
        return Some(Denied::because(format!("this is not HTTP, so {judge} cannot judge it")));
    }
    network.body.iter().find_map(|(name, rule)| {
        if rule.refuse.is_empty() || !rule.to.iter().any(|to| to.restricts(request)) {
            return None;
        }
        let found = match &details.body {
            Some(body) => format!("`{}`", rule.refuse.iter().find(|field| field.is_in(body))?),
            None => "a body that is not JSON".to_owned(),
        };
        let remedy = Some(format!("network.body.{}.refuse = []", remedy::quoted(name)));
        Some(Denied { remedy, ..Denied::because(format!("network.body.{name} refuses {found}")) })
    })
}

fn question(
    policy: &Policy,
    request: &Request,
    execs: &[Invocation],
    objections: &Objections,
) -> Option<String> {
    let listed = match request.capability {
        ProcessExec => command_rule(policy, &policy.commands.ask, execs)
            .map(|rule| format!("commands.ask has `{rule}`")),
        NetworkConnect | NetworkFetch => (policy.network.ask.iter().chain(&policy.network.confirm))
            .find(|rule| rule.restricts(request))
            .map(|rule| format!("network.ask has `{rule}`")),
        _ => None,
    };
    listed.or_else(|| {
        (!objections.ask.is_empty()).then(|| format!("Rego: {}", objections.ask.join("; ")))
    })
}

pub(crate) fn command_rule<'a>(
    policy: &Policy,
    rules: &'a [CommandRule],
    execs: &[Invocation],
) -> Option<&'a CommandRule> {
    rules
        .iter()
        .find(|rule| execs.iter().any(|exec| rule.may_match(exec, &policy.commands.programs)))
}

/// A lease gives no reason to resolve a name that is denied on every port of the lease.
fn shadowed(policy: &Policy, lease: &Lease, request: &Request) -> bool {
    let Grant::Net(granted) = &lease.grant else { return false };
    request.is_resolve()
        && policy
            .network
            .deny
            .iter()
            .any(|rule| rule.shuts(&request.resource) && rule.covers_ports_of(granted))
}

/// A restriction that needs to see the HTTP requests sent there.
fn http_rule<'a>(policy: &'a Policy, host: &str, port: u16) -> Option<&'a NetRule> {
    let network = &policy.network;
    let listed = network.deny.iter().chain(&network.ask).chain(&network.confirm);
    let mut rules = listed.filter(|rule| rule.is_http()).chain(body_targets(policy));
    rules.find(|rule| rule.covers_endpoint(host, port))
}

fn body_targets(policy: &Policy) -> impl Iterator<Item = &NetRule> {
    policy.network.body.values().filter(|rule| !rule.refuse.is_empty()).flat_map(|rule| &rule.to)
}
