//! What is not allowed fails at once, is recorded, and never reaches a server.

use crate::world::World;

#[test]
fn an_empty_allow_list_denies() {
    let world = World::new();
    let script = "for host in api.test pinned.test 192.0.2.10 '[2001:db8::1]'; do
        curl -s -m 100 http://$host:8080; echo $?; done";
    let policy = "network = { allow = [], resolve.'pinned.test' = '127.0.0.1' }";
    assert_eq!(world.sh(policy, script), "6\n7\n7\n7");
    assert_eq!(
        world.denied(),
        ["api.test", "pinned.test:8080", "192.0.2.10:8080", "[2001:db8::1]:8080"]
    );
    assert_eq!(world.seen(), "");
    assert_eq!(world.sh("network.allow = ['api.test:8080']", "curl -s api.test:8080"), "reached /");
}

#[test]
fn the_upstream_resolver_never_hears_of_a_denied_name() {
    let world = World::new();
    let policy = "network = { allow = ['api.test', '*.sub.test'], deny = ['no.sub.test'] }";
    let names =
        "data.api.test xapi.test sub.test xsub.test no.sub.test api.test.example 'a*b.sub.test'";
    let script = format!(
        "for name in {names} A.Sub.Test.; do getent ahostsv4 $name > /dev/null && echo $name; done"
    );
    assert_eq!(world.sh(policy, &script), "A.Sub.Test.");
    let seen = world.seen();
    assert!(!seen.is_empty() && seen.lines().all(|line| line == "lookup a.sub.test"), "{seen}");
    assert!(world.denied().contains(&"data.api.test".to_owned()));
}

#[test]
fn datagrams_do_not_leave() {
    let world = World::new();
    let script = "bash -c 'echo x > /dev/udp/192.0.2.10/53' 2> /dev/null; echo $?";
    assert_eq!(world.sh("network.allow = ['192.0.2.10:53']", script), "1");
    assert_eq!(world.denied(), ["192.0.2.10:53"]);
}

#[test]
fn an_http_denial_is_a_403_that_names_the_rule() {
    let world = World::new();
    let policy =
        "network = { allow = ['api.test'], deny = ['DELETE api.test', 'api.test/admin/**'] }";
    for scheme in ["http", "https"] {
        let ask = |rest: &str| {
            world.sh(policy, &format!("curl -sS -w '%{{http_code}}' {scheme}://api.test{rest}"))
        };
        for delete in
            ["/x -X DELETE", "/x -X delete", "/x -d '' -H 'X-HTTP-Method-Override: DELETE'"]
        {
            assert_eq!(
                ask(delete),
                "Septum denied this request: network.deny has `DELETE api.test`\n403"
            );
        }
        for path in ["/admin/x", "//admin/x", "/%61dmin%2fx"] {
            assert!(ask(path).ends_with("`api.test/admin/**`\n403"), "{path}");
        }
        assert!(!world.seen().contains("connection"));
        assert_eq!(ask("/administer"), "reached /administer200");
        world.seen();
    }
}

#[test]
fn a_registry_can_be_read_and_not_published_to() {
    let world = World::new();
    let script = "curl -sS https://api.test/package; curl -sS -T talk.py https://api.test/package";
    let answers = world.sh("network.allow = ['GET,HEAD api.test']", script);
    assert!(answers.starts_with("reached /packageSeptum denied"), "{answers}");
    assert!(answers.ends_with(r#"network.allow = ["PUT api.test/package"]"#), "{answers}");
    assert!(!world.seen().contains("PUT"));
}

#[test]
fn a_refused_upload_hears_why_whatever_its_size() {
    let script = r#"for size in 100 30000000; do head -c $size /dev/zero > /tmp/body
            for version in --http2 --http1.1; do curl -sS $version -T /tmp/body https://api.test/x; done
            python3 -c 'import http.client
server = http.client.HTTPSConnection("api.test")
server.request("PUT", "/x", open("/tmp/body", "rb").read())
print(server.getresponse().read().decode())'
        done 2>&1 | grep -c '^Septum denied'"#;
    assert_eq!(World::new().sh("network.allow = ['GET api.test']", script), "6");
}

#[test]
fn why_prints_the_lines_that_would_have_allowed_a_run() {
    let world = World::new();
    let script = "curl -fsT talk.py https://api.test/package; curl -fs https://other.test/x; true";
    assert_eq!(world.sh("network.allow = ['GET api.test']", script), "");
    let why = world.septum(&["why"]);
    assert!(
        why.contains(r#"["PUT api.test/package"]"#) && why.contains(r#"["other.test"]"#),
        "{why}"
    );
    assert_eq!(world.sh(&world.septum(&["why", "--policy"]), script), "reached /packagereached /x");
}

#[test]
fn another_port_of_an_allowed_host_is_denied() {
    let world = World::new();
    // A client that is slow to speak is taken for a silent one, and refused without words.
    let script =
        "curl -s --retry 5 --retry-all-errors -o /tmp/body -w '%{http_code} ' https://api.test:8443
        python3 talk.py api.test 7001 ''";
    assert_eq!(world.sh("network.allow = ['api.test']", script), "403");
    assert_eq!(world.denied(), ["api.test:8443", "api.test:7001"]);
    assert!(!world.seen().contains("connection"));
}

#[test]
fn a_wildcard_does_not_open_the_hosts_localhost() {
    let (world, script) = (World::new(), "curl -s localhost || echo $?");
    assert_eq!(world.sh("network.allow = ['*']", script), "7");
    assert_eq!(world.seen(), "");
    assert_eq!(world.sh("network.allow = ['localhost:80']", script), "reached /");
}

#[test]
fn address_tls_name_and_host_header_must_agree() {
    let world = World::new();
    let get = r"'GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n'";
    for policy in [
        "network.allow = ['api.test', 'other.test']",
        "network.allow = ['GET api.test', 'other.test']",
    ] {
        for name in ["other.test", "''"] {
            assert!(
                world
                    .sh(policy, &format!("python3 talk.py api.test 443 {get} {name}"))
                    .ends_with("Error")
            );
            assert_eq!(world.denied(), ["api.test:443"]);
        }
        assert!(
            world
                .sh(policy, "curl -sS -H 'Host: other.test' http://api.test")
                .contains("another host")
        );
        assert!(!world.seen().contains("connection"));
        assert!(
            world
                .sh(policy, &format!("python3 talk.py api.test 443 {get} api.test"))
                .contains("reached /")
        );
        world.seen();
    }
    let fronted = "curl -sS -H 'Host: other.test' https://api.test";
    assert!(world.sh("network.allow = ['GET api.test']", fronted).contains("another host"));
}

#[test]
fn ambiguous_requests_never_reach_the_server() {
    let world = World::new();
    let send = |head: &str| {
        let script = format!(r"python3 talk.py api.test 80 '{head}\r\n\r\n0\r\n\r\n' | head -c 12");
        world.sh("network.allow = ['api.test/open/**']", &script)
    };
    for head in [
        "GET /open/../closed HTTP/1.1",
        "GET /open/%2e%2E/closed HTTP/1.1",
        "GET /open/..%2fclosed HTTP/1.1",
        "GET /open/..;/closed HTTP/1.1",
        "GET http://other.test/open/x HTTP/1.1",
        "GET http://other.test@api.test/open/x HTTP/1.1",
        "CONNECT api.test:80 HTTP/1.1",
        r"GET /open/x HTTP/1.1\r\nHost: api.test\r\nHost: other.test",
        r"GET /open/x HTTP/1.1\r\nHost: api.test:8080",
        r"POST /open/x HTTP/1.1\r\nContent-Length: 5\r\nContent-Length: 1",
        r"POST /open/x HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        r"POST /open/x HTTP/1.1\r\nTransfer-Encoding: gzip, chunked",
    ] {
        assert!(send(head).starts_with("HTTP/1.1 40"), "{head}");
    }
    assert_eq!(send(r"\0GET /closed HTTP/1.1"), "ConnectionRe");
    assert_eq!(world.seen(), "");
    assert_eq!(send(r"POST /open/x HTTP/1.1\r\nTransfer-Encoding: chunked"), "HTTP/1.1 200");
}

#[test]
fn rego_sees_the_json_body_whatever_it_is_labelled() {
    let world = World::new();
    let rego = world.host(
        "echo 'package septum
        deny contains \"too dear\" if input.body.amount > 100' > rule.rego; realpath rule.rego",
    );
    let policy = format!("network.allow = ['api.test']\nrules.rego = ['{rego}']");
    let script = r#"for amount in 500 5; do curl -sS -d "{\"amount\": $amount}" https://api.test/digest; done
        echo; printf '{"amount": 5}' | sha256sum | cut -c -64"#;
    let answers = world.sh(&policy, script);
    let [refusal, arrived, sent] = answers.lines().collect::<Vec<_>>()[..] else {
        panic!("{answers}")
    };
    assert!(refusal.ends_with("too dear"), "{refusal}");
    assert_eq!(arrived, sent);
}

#[test]
fn fifty_denied_hosts_start_a_takeover_and_retries_do_not() {
    let world = World::new();
    let retries = "curl -s 'http://telemetry.test/[1-80]' 'http://192.0.2.10/[1-80]'; echo done";
    assert_eq!(world.sh("", retries), "done");
    let search = world.run("", "curl -s 'http://host[1-50].test'; sleep 100; echo done");
    assert_eq!(search.exits(123).says("50 different hosts").out, "");
}
