//! Grants that come and go while a run is up.

use crate::world::World;

/// After each line of input, opens a stream and reports how it ends.
const LISTENER: &str = "echo up; while read url; do curl -sN $url; echo ended $?; done";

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
    let question = || loop {
        let pending: serde_json::Value =
            serde_json::from_str(&world.septum(&["pending", "--json"])).unwrap();
        match pending[0]["id"].as_str() {
            Some(id) => return id.to_owned(),
            None => std::thread::sleep(std::time::Duration::from_millis(20)),
        }
    };
    let first = question();
    running.send("go\n");
    assert_eq!(running.line(), "reached /free");
    assert!(!world.seen().contains("POST"));
    world.septum(&["approve", &first]);
    assert_eq!(running.line(), "200");
    world.septum(&["deny", &question()]);
    assert_eq!(running.line(), "403");
}
