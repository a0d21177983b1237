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
    match request.capability {
        NetworkConnect if let Some(rule) = shut => {
            Denied::because(format!("network.deny has `{rule}`"))
        }
        NetworkConnect | NetworkFetch => {
            let mut denied = missing("network.allow", [], net_rule(request).map(|r| r.to_string()));
            // A lookup does not say which port it is for.
            if let (true, Some(line)) = (request.is_resolve(), &mut denied.remedy) {
                line.push_str("  # ports 80 and 443; add :PORT for another");
            }
            denied
        }
        ProcessExec => unlisted(&policy.commands.allow, execs),
        ToolCall => missing("mcp.tools", policy.offered_tools(), Some(request.resource.clone())),
        capability => Denied::because(format!("no lease grants {capability} on it")),
    }
}

/// A command that is not on the allow `list`.
pub(crate) fn unlisted(list: &Option<Vec<CommandRule>>, execs: &[Invocation]) -> Denied {
    let name = execs.first().and_then(|exec| shlex::try_quote(exec.name()).ok());
    let rule = name.filter(|name| !name.contains('*')).and_then(|n| n.parse::<CommandRule>().ok());
    let listed = list.iter().flatten().map(ToString::to_string);
    missing("commands.allow", listed, rule.map(|rule| rule.to_string()))
}

/// `text` as a TOML string on one line.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// A list that a later layer replaces has to repeat the entries that are to be `kept`.
fn missing(key: &str, kept: impl IntoIterator<Item = String>, entry: Option<String>) -> Denied {
    let remedy = entry.map(|entry| {
        let entries: Vec<_> = kept.into_iter().chain([entry]).map(|text| quoted(&text)).collect();
        format!("{key} = [{}]", entries.join(", "))
    });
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
        Some(method) if path?.ends_with('/') => format!("{method} {target}{}$", path?),
        Some(method) => format!("{method} {target}{}", path?),
    }
    .parse()
    .ok()
    .filter(|rule: &NetRule| rule.grants(request))
}
