//! Long, large and many: nothing is delayed, cut or kept in memory.

use crate::world::World;

const PASSED: &str = "network.allow = ['api.test:*']";
const TERMINATED: &str = "network.allow = ['GET,POST,PUT api.test:*']";
const SCRUBBED: &str = "network.allow = ['api.test:*']
    secrets.TOKEN = { from = { env = 'TOKEN' }, hosts = ['api.test'] }";

#[test]
fn events_and_websocket_messages_arrive_at_once() {
    let world = World::new();
    for policy in [PASSED, TERMINATED, SCRUBBED] {
        let script = "python3 stream.py events 0; python3 stream.py websocket 0";
        assert_eq!(world.sh(policy, script), "data: one\ndata: two\n101 True\nfake", "{policy}");
    }
}

#[test]
fn a_quiet_stream_outlasts_the_wait_for_a_first_request() {
    let script =
        "python3 stream.py websocket 6 > /tmp/out & python3 stream.py events 6; wait; cat /tmp/out";
    assert_eq!(World::new().sh(TERMINATED, script), "data: one\ndata: two\n101 True\nfake");
}

#[test]
fn a_50_mb_upload_arrives_whole() {
    let world = World::new();
    let script = "head -c 50000000 /dev/urandom > /tmp/body; sha256sum < /tmp/body | cut -c -64
        curl -sS -T /tmp/body https://api.test/digest; echo
        curl -sS -T - --http1.1 https://api.test/digest < /tmp/body";
    for policy in [PASSED, TERMINATED] {
        let digests = world.sh(policy, script);
        let digests: Vec<_> = digests.lines().collect();
        assert_eq!(digests, [digests[0]; 3], "{policy}");
    }
}

#[test]
fn a_large_download_arrives_whole_and_in_order() {
    let world = World::new();
    let script = "head -c 12000000 /dev/urandom > /tmp/body
        for version in --http1.1 --http2; do
            curl -sS $version -T /tmp/body https://api.test/bounce | cmp - /tmp/body && echo same
        done";
    for policy in [PASSED, TERMINATED, SCRUBBED] {
        assert_eq!(world.sh(policy, script), "same\nsame", "{policy}");
    }
}

#[test]
fn a_burst_arrives_whole_though_nothing_follows_it() {
    let world = World::new();
    let script = "for version in --http1.1 --http2; do for size in 5000 131072 20000001; do
            head -c $size < <(curl -sN $version https://api.test/unfinished?$size) | wc -c
        done; done | xargs";
    for policy in [PASSED, TERMINATED, SCRUBBED] {
        assert_eq!(world.sh(policy, script), ["5000 131072 20000001"; 2].join(" "), "{policy}");
    }
}

#[test]
fn a_response_that_breaks_off_does_not_look_whole() {
    let world = World::new();
    for policy in [TERMINATED, SCRUBBED] {
        let script = "{ curl -sN --http1.1 https://api.test:8443/broken || echo cut; } |
            { read line; echo $line; curl -s https://api.test:8443/release; cat; }";
        assert_eq!(world.sh(policy, script), "half\ncut");
    }
}

#[test]
fn a_thousand_connections_and_a_large_body_take_little_memory() {
    let world = World::new();
    let script = r#"python3 -c 'import http.client, resource, ssl, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
context = ssl.create_default_context()
servers = [http.client.HTTPSConnection("api.test", 8443, context=context) for _ in range(1000)]
for server in servers:
    server.request("GET", "/events")
streams = [server.getresponse() for server in servers]
size = subprocess.getoutput("curl -sS https://api.test:8443/zeros?200 | wc -c")
print(sum(stream.read(4) == b"data" for stream in streams), size, flush=True)
sys.stdin.read()'"#;
    let mut running = world.spawn(TERMINATED, script);
    assert_eq!(running.line(), format!("1000 {}", 200 << 20));
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    let kilobytes = |name: &str| -> u64 {
        let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        value.trim().trim_end_matches(" kB").parse().unwrap()
    };
    // Without the program's own code, of which a debug build has far more.
    let peak = kilobytes("VmHWM:") - kilobytes("RssFile:");
    assert!((20 << 10..90 << 10).contains(&peak), "{peak} kB");
}
