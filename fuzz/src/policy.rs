//! Policy files, and the rules in them against requests that a workload makes up.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use septum_egress::fuzzing::Judge;
use septum_policy::{
    Authorize, CommandRule, Cpus, HostName, NetRule, PathPattern, Policy, Request, Size, Span, text,
};

pub fn file(bytes: &[u8]) {
    let policy = match Policy::from_toml(&String::from_utf8_lossy(bytes)) {
        Ok(policy) => policy,
        Err(error) => return assert_eq!(text::escape(&error.message), error.message),
    };
    let stored = serde_json::to_string(&policy).unwrap();
    assert_eq!(serde_json::from_str::<Policy>(&stored).unwrap().version(), policy.version());

    let mut narrowed = Policy::default();
    narrowed.narrow(policy.clone());
    let Policy { files, network, env, secrets, tools, .. } = narrowed;
    assert!(files.read.is_empty() && files.write.is_empty() && env.pass.is_empty());
    assert!(network.allow.is_empty() && network.ask.is_empty() && network.resolve.is_empty());
    assert!(network.publish.is_empty() && network.sockets.is_empty());
    assert!(secrets.is_empty() && tools.is_empty());

    let mut twice = policy.clone();
    twice.merge(policy);
    twice.leases();
}

/// The first line is read as each kind of rule and value. The second is what a workload asks for.
pub fn rules(bytes: &[u8]) {
    let input = String::from_utf8_lossy(bytes);
    let (rule, asked) = input.split_once('\n').unwrap_or((&input, ""));
    let words: Vec<&str> = asked.split(' ').collect();
    let _ = (read_back::<Size>(rule), read_back::<Span>(rule), read_back::<Cpus>(rule));

    if let Some(pattern) = read_back::<PathPattern>(rule) {
        pattern.covers(asked);
    }
    if let Some(rule) = read_back::<CommandRule>(rule) {
        let mut policy = Policy::default();
        policy.commands.deny.push(rule);
        let argv = words.iter().map(ToString::to_string).collect();
        Judge::new(policy).preview(&Request::exec(words[0], argv));
    }
    if let (Some(rule), [method, host, port, path]) = (read_back::<NetRule>(rule), &words[..])
        && let (Some(host), Ok(port @ 1..)) = (read_back::<HostName>(host), port.parse())
    {
        network(rule, &Request::fetch(&host, port, method, path));
    }
}

/// What a rule would allow, it would also deny; and the line that a denial offers is valid policy.
fn network(rule: NetRule, request: &Request) {
    let mut policy = Policy::default();
    policy.network.allow.push(rule.clone());
    match Judge::new(policy.clone()).authorize(request) {
        Ok(_) => {
            policy.network.deny.push(rule);
            assert!(Judge::new(policy).authorize(request).is_err());
        }
        Err(denied) => denied.remedy.iter().for_each(|line| _ = Policy::from_toml(line).unwrap()),
    }
}

/// Parses `text`, and checks that what the value prints is the same value.
fn read_back<T: FromStr<Err: Debug> + Display>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    let printed = value.to_string();
    assert_eq!(printed.parse::<T>().unwrap().to_string(), printed);
    Some(value)
}
