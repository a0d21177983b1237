//! Past a limit, the proxy refuses at once and goes on serving.

use crate::world::World;

#[test]
fn connections_past_the_limit_are_refused_until_some_close() {
    let script = r#"python3 -c 'import errno, resource, socket, subprocess, time
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
address, held = (socket.gethostbyname("api.test"), 80), []
try:
    while len(held) < 9000:
        held.append(socket.create_connection(address))
except OSError as error:
    print(errno.errorcode[error.errno], len(held) >= 4096, flush=True)
held.clear()
subprocess.run("curl -s --retry 100 --retry-delay 1 --retry-all-errors http://api.test/x".split())'"#;
    let printed = World::new().sh("network.allow = ['api.test']", script);
    assert_eq!(printed, "ENOBUFS True\nreached /x");
}

#[test]
fn a_flood_of_denials_leaves_a_short_log() {
    let world = World::new();
    let script =
        "curl -s -o /dev/null -X PUT 'http://api.test/x?[1-2000]'; curl -s http://api.test/x";
    assert!(world.sh("network.allow = ['GET api.test']", script).ends_with("reached /x"));
    let denials = world.scene.log().iter().filter(|record| record["decision"] == "deny").count();
    assert!((32..50).contains(&denials), "{denials}");
}

#[test]
fn a_head_that_is_too_long_is_refused() {
    // The answer is read even where the refusal has cut the sending short.
    let script = r#"python3 -c 'import contextlib, socket
for size in [10000, 300000]:
    server = socket.create_connection(("api.test", 80))
    with contextlib.suppress(ConnectionError):
        server.sendall(b"GET /x HTTP/1.1\r\nHost: api.test\r\nX: " + b"x" * size + b"\r\n\r\n")
    print(server.makefile().readline().split()[1], end=" ")'"#;
    assert_eq!(World::new().sh("network.allow = ['api.test']", script), "200 431");
}
