use septum_policy::Verdict::{Allow, Ask, Deny};
use septum_policy::{Decision, HostName, NetRule, Policy, Reach, RegoProgram, reach};
use serde_json::json;

use crate::{decision, denial, expect, net, policy, standing, verdict};

fn reach_of(policy: &Policy, host: &str, port: u16) -> Reach {
    reach(standing(policy, &policy.leases()), &host.parse().unwrap(), port)
}

#[test]
fn host_names_are_parsed_strictly() {
    for (text, normal) in [
        ("API.Example.COM.", "api.example.com"),
        ("_srv.example.com", "_srv.example.com"),
        ("::1", "[::1]"),
        ("[::ffff:10.0.0.1]", "10.0.0.1"),
    ] {
        assert_eq!(text.parse::<HostName>().unwrap().as_str(), normal);
    }
    let long = "a".repeat(64);
    for odd in [
        "",
        ".",
        "a..b",
        "a.b..",
        "a b",
        "a\0.b",
        "a%2e.b",
        "a@b",
        "bücher.test",
        "127.1",
        "0x7f000001",
        "0177.0.0.1",
        "2130706433",
        "1.2.3.4.",
        "[1.2.3.4]",
        "[fe80::1%1]",
        &long,
    ] {
        assert!(odd.parse::<HostName>().is_err(), "{odd:?}");
    }
}

#[test]
fn malformed_rules_name_the_cause() {
    for (rule, cause) in [
        ("https://example.com/x", "write `example.com/x`"),
        ("DELET example.com", "no HTTP method"),
        ("a.test b.test", "one host in each entry"),
        ("a.test, b.test", "one host in each entry"),
        ("a.test,b.test", "one host in each entry"),
        (".example.com", "write `*.example.com`"),
        ("10.0.0.0/8", "ranges"),
        ("api*.example.com", "wildcard"),
        ("example.com:0", "port"),
        ("example.com/x?y=1", "query"),
        ("::1", "brackets"),
    ] {
        let message = rule.parse::<NetRule>().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let typed: NetRule = " get, head  Example.com.:8080/simple/ ".parse().unwrap();
    assert_eq!(typed.to_string(), "GET,HEAD example.com:8080/simple/**");
}

#[test]
fn hosts_and_ports() {
    expect(&policy(""), net, Deny, &["a.test", "a.test:443", "GET a.test:80/"]);
    let some =
        policy(r#"network.allow = ["*.example.org", "db.test:5432", "any.test:*", "[::1]:9"]"#);
    expect(
        &some,
        net,
        Allow,
        &[
            "a.b.example.org",
            "a.example.org:80",
            "a.example.org:443",
            "db.test",
            "db.test:5432",
            "any.test:22",
            "[::1]:9",
        ],
    );
    expect(
        &some,
        net,
        Deny,
        &[
            "example.org",
            "badexample.org:443",
            "a.example.org.evil.test:443",
            "a.example.org:22",
            "db.test:443",
        ],
    );
    let open = policy(r#"network.allow = ["*", "*:*", "*.localhost"]"#);
    expect(&open, net, Allow, &["a.test:443", "192.0.2.1:22"]);
    expect(
        &open,
        net,
        Deny,
        &["localhost", "a.localhost:80", "127.0.0.2:80", "[::1]:80", "0.0.0.0:80"],
    );
}

#[test]
fn a_denied_name_does_not_resolve() {
    let policy = policy(
        r#"network = { allow = ["*", "b.test:22"], deny = ["a.test", "b.test", "PUT c.test"] }"#,
    );
    expect(&policy, net, Deny, &["a.test", "b.test:443"]);
    expect(&policy, net, Allow, &["b.test", "b.test:22", "c.test"]);
    assert_eq!(denial(decision(&policy, &net("a.test"))).rule, "network.deny has `a.test`");
}

#[test]
fn paths_grant_strictly_and_restrict_loosely() {
    let policy = policy(
        r#"[network]
        allow = ["GET,HEAD pkg.test/simple/**", "GET pkg.test/u/*/key", "api.test"]
        ask = ["POST api.test/v1/deploys/**"]
        deny = ["DELETE api.test", "api.test/admin"]"#,
    );
    expect(
        &policy,
        net,
        Allow,
        &[
            "GET pkg.test:443/simple",
            "HEAD pkg.test:443/simple/@scope%2Fname",
            "GET pkg.test:443/u/a/key",
            "POST api.test:443/v1/deploysx",
            "GET api.test:443/administrator",
        ],
    );
    expect(
        &policy,
        net,
        Deny,
        &[
            "PUT pkg.test:443/simple/x",
            "GET pkg.test:443/simplex",
            "GET pkg.test:443/u/a/b/key",
            "GET pkg.test:443/simple/..%2Fadmin",
            "GET pkg.test:443/simple/..;/admin",
            "pkg.test:443",
            "DELETE api.test:443/v1/deploys/1",
            "delete api.test:443/",
            "GET api.test:443//Admin/",
            "GET api.test:443/%61dmin;x",
            "GET api.test:443/a/..%2Fadmin",
            "api.test:443",
        ],
    );
    expect(
        &policy,
        net,
        Ask,
        &["POST api.test:443/v1/deploys", "POST api.test:443/v1//deploys%2F7"],
    );
}

#[test]
fn tls_is_opened_only_where_a_rule_looks_inside() {
    let mut policy = policy(
        r#"network = { allow = ["a.test", "GET a.test", "GET b.test", "c.test", "c.test:22"], deny = ["PUT c.test"] }"#,
    );
    assert_eq!(reach_of(&policy, "a.test", 443), Reach::Whole);
    assert_eq!(reach_of(&policy, "b.test", 443), Reach::Inspect);
    assert_eq!(reach_of(&policy, "c.test", 443), Reach::Inspect);
    assert_eq!(reach_of(&policy, "c.test", 22), Reach::Whole);
    assert_eq!(reach_of(&policy, "d.test", 443), Reach::Closed);

    policy.rules.programs.push(RegoProgram::default());
    assert_eq!(reach_of(&policy, "a.test", 443), Reach::Inspect);
    expect(&policy, net, Deny, &["a.test:443"]);
    expect(&policy, net, Allow, &["c.test:22", "GET a.test:443/"]);
}

#[test]
fn an_exact_lease_is_preferred() {
    let policy = policy(r#"network.allow = ["*", "a.test"]"#);
    let exact = |request| match decision(&policy, &net(request)) {
        Decision::Allow { lease } => policy.leases()[lease].is_exact(),
        other => panic!("{other:?}"),
    };
    assert!(exact("a.test:443") && !exact("b.test:443"));
}

#[test]
fn a_remedy_allows_what_was_denied_and_no_wildcard() {
    for case in [
        "a.test",
        "a.test:443",
        "a.test:22",
        "[::1]:5",
        "GET a.test:80/x",
        r#"PUT a.test:8443/a"b\c"#,
    ] {
        let remedy = denial(decision(&policy(""), &net(case))).remedy.unwrap();
        assert_eq!(verdict(&policy(&remedy), &net(case)), Allow, "{remedy}");
        expect(&policy(&remedy), net, Deny, &["b.test:443", "a.test:23"]);
    }
    assert_eq!(denial(decision(&policy(""), &net("POST a.test:443/**"))).remedy, None);
    for case in ["POST a.test:443/", "POST a.test:443/v1/"] {
        let policy = policy(&denial(decision(&policy(""), &net(case))).remedy.unwrap());
        expect(&policy, net, Allow, &[case]);
        expect(&policy, net, Deny, &[&format!("{case}more")]);
    }
    assert!(denial(decision(&policy(""), &net("db.test"))).remedy.unwrap().contains(":PORT"));
}

#[test]
fn body_rules_refuse_fields() {
    let mut rules = policy(
        r#"network.allow = ["api.test"]
        network.body.remote = { to = ["POST api.test/v1/**"], refuse = ["servers", "tools/*/type=web_*", "**/source/type=url"] }"#,
    );
    let post = |policy: &Policy, body| {
        let mut request = net("POST api.test:443/v1/messages");
        request.details.body = body;
        decision(policy, &request)
    };
    assert!(rules.reads_body(&"api.test".parse().unwrap(), 443));
    assert!(!rules.reads_body(&"other.test".parse().unwrap(), 443));
    let plain = json!({"servers": [], "tools": [{"type": "custom", "name": "web_fetch"}]});
    assert_eq!(post(&rules, Some(plain)).verdict(), Allow);
    for body in [
        Some(json!({"servers": [{}]})),
        Some(json!({"tools": [{}, {"type": "web_fetch_1"}]})),
        Some(json!({"a": [{"b": {"source": {"type": "url"}}}]})),
        None,
    ] {
        assert_eq!(post(&rules, body).verdict(), Deny);
    }
    rules.merge(policy(&denial(post(&rules, None)).remedy.unwrap()));
    assert_eq!(post(&rules, None).verdict(), Allow);
}
