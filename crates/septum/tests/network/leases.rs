//! Grants that come and go while a run is up.

use crate::world::World;

/// After each line of input, opens a stream and reports how it ends.
const LISTENER: &str = "echo up; while read url; do curl -sN $url; echo ended $?; done";

/// The id of the next question.
fn question(world: &World) -> String {
    let mut pending = serde_json::Value::Null;
    septum_testkit::eventually("a request is pending", || {
        pending = serde_json::from_str(&world.septum(&["pending", "--json"])).unwrap();
        !pending[0].is_null()
    });
    pending[0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn revocation_and_expiry_close_live_connections() {
    let world = World::new();
    let mut running = world.spawn("run.name = 'live'\nnetwork.allow = ['other.test']", LISTENER);
    assert_eq!(running.line(), "up");
    for (rule, url) in [
        ("api.test", "https://api.test/events"),
        ("api.test", "http://api.test/events"),
        ("GET api.test", "https://api.test/events"),
        ("GET api.test:8443", "https://api.test:8443/events"),
    ] {
        running.send(&format!("{url}\n"));
        assert_eq!(running.line(), "ended 6");
        let lease =
            world.septum(&["lease", "grant", "live", "network.connect", rule, "--for", "5m"]);
        running.send(&format!("{url}\n"));
        assert_eq!([running.line(), running.line()], ["data: one", ""]);
        world.septum(&["lease", "revoke", "live", &lease]);
        assert_ne!(running.line(), "ended 0");
    }
    world.septum(&["lease", "grant", "live", "network.connect", "api.test", "--for", "6s"]);
    running.send("https://api.test/events\n");
    assert_eq!([running.line(), running.line()], ["data: one", ""]);
    assert_ne!(running.line(), "ended 0");
}

#[test]
fn one_exec_can_have_a_grant_that_the_run_lacks() {
    let world = World::new();
    let run = world.septum(&["start"]);
    let fetch = ["--", "sh", "-c", "curl -s https://api.test/x || echo failed"];
    let granted =
        world.septum(&[&["exec", &run, "--allow-net", "GET api.test"], &fetch[..]].concat());
    let plain = world.septum(&[&["exec", &run], &fetch[..]].concat());
    world.septum(&["stop", &run]);
    assert_eq!([granted, plain], ["reached /x", "failed"]);
}

#[test]
fn a_request_waits_for_a_person_while_others_go_on() {
    let world = World::new();
    let policy = "network = { allow = ['api.test'], ask = ['POST api.test/deploys/**'] }";
    let script = r"post() { curl -s -d x -o /dev/null -w '%{http_code}\n' https://api.test/deploys/1; }
        post & read go; curl -s https://api.test/free; echo; wait; post";
    let mut running = world.spawn(policy, script);
    let first = question(&world);
    running.send("go\n");
    assert_eq!(running.line(), "reached /free");
    assert!(!world.seen().contains("POST"));
    world.septum(&["approve", &first]);
    assert_eq!(running.line(), "200");
    world.septum(&["deny", &question(&world)]);
    assert_eq!(running.line(), "403");
}

#[test]
fn an_approval_for_the_run_is_bound_to_the_query_and_the_body() {
    let world = World::new();
    let policy = "network.ask = ['POST api.test/deploys/**']\nrun.ask_timeout = '5m'";
    let script = r#"head -c 3000000 /dev/zero > /tmp/large; while read query body; do
        curl -s --data-binary "$body" -o /dev/null -w '%{http_code}\n' "https://api.test/deploys/1?$query"
        done"#;
    let mut running = world.spawn(policy, script);
    running.send("env=staging&token=canary-query one\n");
    let first = question(&world);
    assert!(world.septum(&["pending"]).contains("/deploys/1?env=staging"));
    world.septum(&["approve", "--for-run", &first]);
    running.send("env=staging&token=canary-query one\n");
    assert_eq!([running.line(), running.line()], ["200", "200"]);

    running.send("large @/tmp/large\n");
    world.septum(&["approve", "--for-run", &question(&world)]);
    assert_eq!(running.line(), "200");
    for other in ["env=production one", "env=staging&token=canary-query two", "large @/tmp/large"] {
        running.send(&format!("{other}\n"));
        world.septum(&["deny", &question(&world)]);
        assert_eq!(running.line(), "403");
    }
    let log = world.septum(&["log"]);
    let requests: Vec<_> = log.lines().filter(|line| line.contains("/deploys/1?env")).collect();
    assert!(requests.concat().contains("env=production") && !requests.concat().contains("canary"));
}
