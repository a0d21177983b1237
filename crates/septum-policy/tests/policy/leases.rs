use std::time::Duration;

use septum_policy::Capability::{self, *};
use septum_policy::Verdict::{Allow, Ask, Deny};
use septum_policy::{Lease, Objections, Policy, Request, Standing, Subject, decide};

use crate::{denial, exec, net, now, policy, standing, verdict};

fn under(leases: &[Lease], request: &Request) -> septum_policy::Decision {
    decide(standing(&Policy::default(), leases), request, &Objections::default())
}

fn file(capability: Capability, path: &str) -> Request {
    Request::new(capability, path, "modify")
}

#[test]
fn nothing_is_allowed_without_a_lease() {
    for capability in Capability::ALL {
        assert_eq!(under(&[], &file(capability, "x")).verdict(), Deny);
    }
}

#[test]
fn a_lapsed_lease_denies_and_says_why() {
    let live = Lease { id: "L1".into(), ..Lease::parse(NetworkConnect, "a.test").unwrap() };
    let request = net("a.test:443");
    let soon =
        Lease { expires: Some(now() + Duration::from_nanos(1)), uses: Some(1), ..live.clone() };
    assert_eq!(under(&[soon], &request).verdict(), Allow);
    for (lease, fate) in [
        (Lease { expires: Some(now()), ..live.clone() }, "has expired"),
        (Lease { revoked: true, ..live.clone() }, "was revoked"),
        (Lease { uses: Some(0), ..live }, "is used up"),
    ] {
        assert_eq!(denial(under(&[lease], &request)).rule, format!("lease L1 for `a.test` {fate}"));
    }
}

#[test]
fn a_commands_own_lease_serves_nobody_else() {
    let policy = policy("network.allow = ['run.test']");
    let mut leases = policy.leases();
    leases.push(Lease { subject: 1, ..Lease::parse(NetworkConnect, "own.test").unwrap() });
    let ask = |id, inherits_network, request: Request| {
        let standing =
            Standing { subject: Subject { id, inherits_network }, ..standing(&policy, &leases) };
        decide(standing, &request, &Objections::default()).verdict()
    };
    assert_eq!(ask(1, true, net("own.test:443")), Allow);
    assert_eq!(ask(0, true, net("own.test:443")), Deny);
    assert_eq!(ask(2, true, net("own.test:443")), Deny);
    assert_eq!(ask(1, true, net("run.test:443")), Allow);
    assert_eq!(ask(1, false, net("run.test:443")), Deny);
    assert_eq!(ask(1, false, exec("/bin/ls ls")), Allow);
}

#[test]
fn paths_are_not_compared_as_strings() {
    let leases = ["docs/**", "/data"].map(|path| Lease::parse(FilesystemWrite, path).unwrap());
    for (path, expected) in [
        ("docs/a", Allow),
        ("/data/a", Allow),
        ("docs2/a", Deny),
        ("/data2/a", Deny),
        ("docs/../a", Deny),
        ("/data/../etc/a", Deny),
    ] {
        assert_eq!(under(&leases, &file(FilesystemWrite, path)).verdict(), expected, "{path}");
    }
    assert_eq!(under(&leases, &file(FilesystemDelete, "docs/a")).verdict(), Deny);
}

#[test]
fn the_defaults() {
    let policy = policy("files.hide = ['*.pem']");
    assert_eq!(verdict(&policy, &file(FilesystemRead, "a/b.rs")), Allow);
    assert_eq!(verdict(&policy, &file(FilesystemRead, "a/b.pem")), Deny);
    assert_eq!(verdict(&policy, &file(ToolCall, "read_file")), Allow);
    assert_eq!(verdict(&policy, &file(ToolCall, "run_command")), Deny);
    assert_eq!(verdict(&policy, &file(SecretUse, "TOKEN")), Deny);
    let hook =
        Request { concern: Some("a git hook".into()), ..file(FilesystemWrite, ".git/hooks/x") };
    assert_eq!(verdict(&policy, &hook), Ask);
}

#[test]
fn an_answer_settles_only_its_own_question_and_grants_nothing() {
    let policy = policy("commands.ask = ['deploy']");
    let (asked, other) = (exec("/bin/deploy deploy staging"), exec("/bin/deploy deploy prod"));
    let mut leases = policy.leases();
    leases.push(Lease::answering(&asked));
    let ask = |leases: &[Lease], request| {
        decide(standing(&policy, leases), request, &Objections::default()).verdict()
    };
    assert_eq!((ask(&leases, &asked), ask(&leases, &other)), (Allow, Ask));
    assert_eq!(ask(&[Lease::answering(&asked)], &asked), Deny);
}

#[test]
fn a_lapsed_lease_for_some_methods_is_named_when_its_connection_is_refused() {
    let live =
        Lease { id: "L1".into(), ..Lease::parse(NetworkConnect, "GET a.test:8080").unwrap() };
    let revoked = [Lease { revoked: true, ..live.clone() }];
    let denied = denial(under(&revoked, &net("a.test:8080")));
    assert_eq!(
        (&*denied.rule, denied.remedy),
        ("lease L1 for `GET a.test:8080` was revoked", None)
    );
    assert!(denial(under(&revoked, &net("a.test:22"))).rule.starts_with("no entry"));
    assert!(denial(under(&[live], &net("a.test:8080"))).rule.starts_with("no entry"));
}

#[test]
fn a_lease_is_futile_only_if_a_rule_refuses_all_of_it() {
    let policy = policy(
        "network.deny = ['*.ads.test', 'DELETE a.test', 'a.test/admin/', 'b.test/*']
        commands.deny = ['git push']
        files.hide = ['*.pem', 'keys']
        changes.only = ['src/lib/**', '**/*.md']",
    );
    for (capability, futile, useful) in [
        (NetworkConnect, "x.ads.test", "x.ads.test:22"),
        (NetworkConnect, "*.x.ads.test", "*.test"),
        (NetworkFetch, "DELETE a.test/x", "GET,DELETE a.test/x"),
        (NetworkFetch, "GET a.test/admin/users", "a.test"),
        (NetworkFetch, "b.test/x", "b.test/**"),
        (ProcessExec, "git push origin", "git"),
        (FilesystemRead, "a/b.pem", "a"),
        (FilesystemRead, "keys/**", "**"),
        (FilesystemWrite, "Cargo.toml", "docs/a.md"),
        (FilesystemDelete, "src/main.rs", "src"),
    ] {
        let rule = |resource| policy.rule_against(&Lease::parse(capability, resource).unwrap());
        assert!(rule(futile).is_some(), "{futile}");
        assert_eq!(rule(useful), None, "{useful}");
    }
}
