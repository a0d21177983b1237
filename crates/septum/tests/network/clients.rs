//! Real clients reach an allowed host with no set-up.

use std::process::Command;

use septum_testkit::Ran;

use crate::world::{TOKEN, World};

const PASSED: &str = "network.allow = ['api.test']";
const TERMINATED: &str = "network.allow = ['GET api.test']";

fn reaches_with_and_without_termination(script: &str) {
    let world = World::new();
    for policy in [PASSED, TERMINATED] {
        assert_eq!(world.sh(policy, script), "reached /x", "{policy}");
    }
}

#[test]
fn curl_needs_no_proxy_variable() {
    reaches_with_and_without_termination(
        "env | grep -i _proxy=; curl -sS --noproxy '*' https://api.test/x",
    );
    reaches_with_and_without_termination("curl -sS http://API.test./x");
}

#[test]
fn node_fetches() {
    reaches_with_and_without_termination(
        "node -e 'fetch(`https://api.test/x`).then(r => r.text()).then(console.log)'",
    );
}

#[test]
fn python_verifies_strictly() {
    reaches_with_and_without_termination(
        "python3 -c 'import ssl, urllib.request as web
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(web.urlopen(\"https://api.test/x\", context=context).read().decode())'",
    );
}

#[test]
fn java_trusts_the_run_and_says_nothing_of_it() {
    reaches_with_and_without_termination(
        "java -XX:TieredStopAtLevel=1 Get.java https://api.test/x 2>&1",
    );
}

#[test]
fn go_gets() {
    reaches_with_and_without_termination("go run get.go https://api.test/x");
}

#[test]
fn git_lists_a_remote() {
    let world = World::new();
    world.host(
        "git init -q --bare -b main repo.git; cd repo.git
        git branch main $(git commit-tree -m first $(git mktree < /dev/null))",
    );
    for policy in [PASSED, "network.allow = ['GET,POST api.test']"] {
        let script =
            format!("git ls-remote --heads https://git:{TOKEN}@api.test/repo.git | cut -f 2");
        assert_eq!(world.sh(policy, &script), "refs/heads/main", "{policy}");
    }
}

#[test]
fn cargo_searches_a_registry() {
    let world = World::new();
    // The toolchain may lie where the scene's user cannot go.
    let mut copy = Command::new("install");
    Ran::of(copy.arg("-Dt").arg(world.scene.project.join("bin")).arg(env!("CARGO"))).ok();
    for policy in [PASSED, TERMINATED] {
        let found = world.sh(policy, "bin/cargo search --index sparse+https://api.test/index/ x");
        assert!(found.starts_with(r#"found = "1.0.0""#), "{policy}: {found}");
    }
}

#[test]
fn ssh_exchanges_keys() {
    // The peer is an echo, so ssh agrees on algorithms with itself and gets no further.
    let script = "grep -om 1 'kex: algorithm' <(timeout 100 ssh -v -p 7000 git@api.test 2>&1)";
    assert_eq!(World::new().sh("network.allow = ['api.test:7000']", script), "kex: algorithm");
}

#[test]
fn tls_is_untouched_unless_a_rule_looks_inside() {
    let (world, issuer) = (World::new(), "curl -sSv https://api.test/ 2>&1 | grep issuer:");
    assert!(world.sh(PASSED, issuer).contains("company"));
    assert!(world.sh(TERMINATED, issuer).contains("Septum run"));
}

#[test]
fn each_http_version_meets_each_other() {
    let script = "ask() { curl -sS -w ' %{http_version},' \"$@\"; }
        ask --http2 https://api.test/version
        ask --http1.1 https://api.test/version
        ask --http2 https://api.test:8443/version
        ask --http1.0 http://api.test/version
        ask --http2 http://api.test/version
        ask --http2-prior-knowledge http://api.test:8081/version";
    let seen_and_spoken = World::new().sh("network.allow = ['GET api.test:*']", script);
    assert_eq!(seen_and_spoken, "2.0 2,1.1 1.1,1.1 2,1.1 1,1.1 1.1,2.0 2,");
}

#[test]
fn an_encoded_path_arrives_still_encoded() {
    let script = "curl -sS 'https://api.test/@scope%2fname?a=%2F..'";
    assert_eq!(World::new().sh(TERMINATED, script), "reached /@scope%2fname?a=%2F..");
}

#[test]
fn an_upstream_certificate_is_verified() {
    let mut world = World::new();
    let policy = "network.allow = ['GET wrong.test', 'GET api.test']";
    assert!(world.sh(policy, "curl -ksS https://wrong.test/").contains("not valid for name"));
    world.set("SSL_CERT_FILE", "");
    assert!(world.sh(policy, "curl -ksS https://api.test/").contains("UnknownIssuer"));
    assert!(!world.seen().contains("GET"));
}

#[test]
fn a_key_beside_the_hosts_certificates_stays_outside() {
    let mut world = World::new();
    let both = world.host("cat company.key company.pem > both.pem; realpath both.pem");
    world.set("SSL_CERT_FILE", &both);
    let script = "grep -rs PRIVATE /run/septum; curl -sS https://api.test/x";
    assert_eq!(world.sh(PASSED, script), "reached /x");
}

#[test]
fn the_runs_certificate_files_leave_with_it() {
    let world = World::new();
    assert_eq!(
        world.sh(PASSED, "(echo x >> $SSL_CERT_FILE) 2> /dev/null || echo refused"),
        "refused"
    );
    assert_eq!(world.host("find ~ -name 'ca*.pem' -o -name cacerts"), "");
}

#[test]
fn a_company_proxy_is_used_unless_no_proxy_names_the_host() {
    let mut world = World::new();
    world.set("HTTPS_PROXY", "http://user:pass@127.0.0.1:3128");
    world.set("http_proxy", "user:pass@localhost:3128");
    world.set("NO_PROXY", "example.org, .test");
    for method in ["", "GET "] {
        let policy = format!("network.allow = ['{method}far.example', '{method}api.test']");
        let script = "curl -sS https://far.example/a http://far.example/b https://api.test/c";
        assert_eq!(world.sh(&policy, script), "reached /areached by proxyreached /c");
        let seen = world.seen();
        assert!(seen.contains("proxy CONNECT far.example:443 Basic dXNlcjpwYXNz"), "{seen}");
        assert!(seen.contains("proxy GET http://far.example:80/b Basic dXNlcjpwYXNz"), "{seen}");
        assert!(!seen.contains("CONNECT api.test"), "{seen}");
    }
}

#[test]
fn plain_tcp_works_whichever_side_speaks_first() {
    let script = r"python3 talk.py api.test 7000 'SSH-2.0-x\r\n'; python3 talk.py api.test 7000 '\0\1' | od -An -tx1
        python3 talk.py api.test 7000 ping; python3 talk.py api.test 7001 ''; python3 talk.py api.test 7001 ''";
    let heard = World::new().sh("network.allow = ['api.test:7000', 'api.test:7001']", script);
    assert_eq!(heard, "SSH-2.0-x\r\n 00 01\nping220 greetings\n220 greetings");
}

#[test]
fn a_pinned_name_and_an_allowed_address_need_no_lookup() {
    let world = World::new();
    let policy = "network = { allow = ['*.test', '192.0.2.10'], resolve.'api.test' = '127.0.0.1' }";
    assert_eq!(
        world.sh(policy, "curl -sS https://api.test/a http://192.0.2.10/b"),
        "reached /areached /b"
    );
    assert!(!world.seen().contains("lookup"));
}

#[test]
fn an_allowed_name_that_does_not_exist_fails_as_one() {
    assert_eq!(
        World::new().sh("network.allow = ['*']", "curl -s http://missing.test; echo $?"),
        "6"
    );
}
