//! The policy without a kernel.
#![allow(clippy::unwrap_used)]

mod commands;
mod files;
mod layers;
mod leases;
mod network;
mod properties;
mod values;

use std::time::{Duration, SystemTime};

use septum_policy::{
    Decision, Denied, Lease, Objections, Policy, Request, Standing, Subject, Verdict, decide,
};

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000)
}

fn policy(toml: &str) -> Policy {
    Policy::from_toml(toml).unwrap()
}

fn standing<'a>(policy: &'a Policy, leases: &'a [Lease]) -> Standing<'a> {
    Standing { policy, leases, subject: Subject::RUN, now: now() }
}

fn decision(policy: &Policy, request: &Request) -> Decision {
    decide(standing(policy, &policy.leases()), request, &Objections::default())
}

fn verdict(policy: &Policy, request: &Request) -> Verdict {
    decision(policy, request).verdict()
}

fn denial(decision: Decision) -> Denied {
    match decision {
        Decision::Deny(denied) => denied,
        other => panic!("not denied: {other:?}"),
    }
}

/// `host` to resolve, `host:port` to connect, or `METHOD host:port/path`.
fn net(text: &str) -> Request {
    let (method, target) = text.split_once(' ').unwrap_or(("", text));
    let (endpoint, path) = target.split_at(target.find('/').unwrap_or(target.len()));
    let Some((host, port)) = endpoint.rsplit_once(':') else {
        return Request::resolve(&endpoint.parse().unwrap());
    };
    let (host, port) = (host.parse().unwrap(), port.parse().unwrap());
    match method {
        "" => Request::connect(&host, port),
        method => Request::fetch(&host, port, method, path),
    }
}

/// The file that was loaded, then the arguments from `argv[0]`.
fn exec(line: &str) -> Request {
    let mut words = shlex::split(line).unwrap();
    Request::exec(words.remove(0), words)
}

#[track_caller]
fn expect(policy: &Policy, make: fn(&str) -> Request, expected: Verdict, cases: &[&str]) {
    for case in cases {
        assert_eq!(verdict(policy, &make(case)), expected, "{case}");
    }
}
