//! Why a request has no lease, and the line of policy that would give it one.

use std::time::SystemTime;

use crate::Capability::{NetworkConnect, NetworkFetch, ProcessExec, ToolCall};
use crate::{CommandRule, Denied, Lease, NetRule, Policy, Request, invocation::Invocation};

/// `lapsed` is a lease that would have covered the request.
pub(crate) fn without_lease(
    policy: &Policy,
    request: &Request,
    execs: &[Invocation],
    lapsed: Option<&Lease>,
    now: SystemTime,
) -> Denied {
    if let Some(lease) = lapsed {
        let fate = match () {
            () if lease.revoked => "was revoked",
            () if lease.stands(now) => "is used up",
            () => "has expired",
        };
        return Denied::because(format!("lease {} for `{}` {fate}", lease.id, lease.grant));
    }
    let shut = policy.network.deny.iter().find(|rule| rule.shuts(&request.resource));
    let (key, entry) = match request.capability {
        NetworkConnect if let Some(rule) = shut => {
            return Denied::because(format!("network.deny has `{rule}`"));
        }
        NetworkConnect | NetworkFetch => {
            ("network.allow", net_rule(request).map(|r| r.to_string()))
        }
        ProcessExec => return unlisted(execs),
        ToolCall => ("mcp.tools", Some(request.resource.clone())),
        capability => return Denied::because(format!("no lease grants {capability} on it")),
    };
    missing(key, entry)
}

/// A command that is not on an allow list.
pub(crate) fn unlisted(execs: &[Invocation]) -> Denied {
    let name = execs.first().and_then(|exec| shlex::try_quote(exec.name()).ok());
    let rule = name.filter(|name| !name.contains('*')).and_then(|n| n.parse::<CommandRule>().ok());
    missing("commands.allow", rule.map(|rule| rule.to_string()))
}

/// `text` as a TOML string on one line.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

fn missing(key: &str, entry: Option<String>) -> Denied {
    let remedy = entry.map(|entry| format!("{key} = [{}]", quoted(&entry)));
    Denied { remedy, ..Denied::because(format!("no entry of {key} covers it")) }
}

/// The narrowest rule that is still of use: reading a whole host, or one other request. The
/// workload chose the path, so it must not bring a wildcard along.
fn net_rule(request: &Request) -> Option<NetRule> {
    let details = &request.details;
    let host = details.host.as_deref().filter(|host| !host.contains('*'))?;
    let target = match details.port {
        None | Some(80 | 443) => host.to_owned(),
        Some(port) => format!("{host}:{port}"),
    };
    let path = details.path.as_deref().filter(|path| !path.contains(['*', ' ']));
    match details.method.as_deref() {
        None => target,
        Some("GET" | "HEAD") => format!("GET,HEAD {target}"),
        Some(method) => format!("{method} {target}{}", path?),
    }
    .parse()
    .ok()
}
