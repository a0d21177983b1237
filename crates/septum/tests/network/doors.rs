//! Servers in the box, and the host's own ports and sockets.

use crate::world::World;

#[test]
fn the_workloads_servers_keep_every_port() {
    let script = r#"python3 -c 'import socket, subprocess
fetch = lambda: print(subprocess.getoutput("curl -sS http://api.test/a https://api.test/b api.test:8080/c"))
fetch()
servers = [socket.socket(socket.AF_INET6) for _ in range(3)]
for server, port in zip(servers, [80, 443, 8080]):
    server.bind(("::", port))
    server.listen()
fetch()
for host in ["127.0.0.1", "::1"]:
    socket.create_connection((host, 8080)).send(b"inside")
    print(servers[2].accept()[0].recv(6).decode())'"#;
    let reached = "reached /areached /breached /c";
    let printed = World::new().sh("network.allow = ['api.test:*']", script);
    assert_eq!(printed, format!("{reached}\n{reached}\ninside\ninside"));
}

#[test]
fn a_port_of_the_hosts_localhost_works_once_granted() {
    let world = World::new();
    let script = r"for host in localhost 127.0.0.1 ::1; do python3 talk.py $host 7000 'hello\n'; done
        python3 talk.py localhost 7001 ''";
    assert_eq!(world.sh("", script), ["ConnectionRefusedError"; 4].join("\n"));
    assert_eq!(world.seen(), "");
    let granted = world.sh("network.allow = ['localhost:7000']", script);
    assert_eq!(granted, "hello\nhello\nhello\nConnectionRefusedError");
}

#[test]
fn why_names_a_port_of_the_hosts_localhost_that_was_tried() {
    let world = World::new();
    let script = "curl -s localhost:8080/x || echo refused; curl -s localhost:9999; true";
    assert_eq!(world.sh("", script), "refused");
    assert_eq!(world.denied(), ["localhost:8080"]);
    assert_eq!(world.seen(), "");
    assert_eq!(world.sh(&world.septum(&["why", "--policy"]), script), "reached /x");
}

#[test]
fn the_workloads_own_servers_leave_no_denial_where_the_host_has_the_same_port() {
    let world = World::new();
    let script = r#"python3 -c 'import socket
print(socket.socket().connect_ex(("127.0.0.1", 8080)) != 0)
with socket.create_server(("127.0.0.1", 8080)):
    socket.create_connection(("localhost", 8080))
socket.socket().connect_ex(("127.0.0.1", 8080))
socket.socket(type=socket.SOCK_DGRAM).connect(("127.0.0.1", 7000))'"#;
    assert_eq!(world.sh("", script), "True");
    assert_eq!(world.denied(), [""; 0]);
}

#[test]
fn a_published_port_is_seen_from_the_hosts_localhost_only() {
    let world = World::new();
    let script = "node -e 'const serve = (port, host) => new Promise((up) =>
            http.createServer((_, response) => response.end(host + ` `)).listen(port, host, up));
        Promise.all([serve(3000, `127.0.0.1`), serve(3001, `::1`), serve(3002, `::`)]).then(() => console.log(`up`));
        process.stdin.on(`end`, process.exit).resume()'";
    let mut running = world.spawn("network.publish = [3000, 3001]", script);
    assert_eq!(running.line(), "up");
    let visits = "for at in localhost:3000 localhost:3001 localhost:3002 192.0.2.10:3000; do
        curl -s $at || printf 'closed '; done";
    assert_eq!(world.host(visits), "127.0.0.1 ::1 closed closed");
}

#[test]
fn a_port_that_is_taken_stops_the_run() {
    let output = World::new().run("network.publish = [8080]", "echo ran");
    assert_eq!(output.exits(125).says("cannot publish port 8080").out, "");
}

#[test]
fn a_unix_socket_works_once_granted() {
    let world = World::new();
    let path = world.host("realpath echo.sock");
    let script = format!(
        r#"python3 -c 'import socket
peer = socket.socket(socket.AF_UNIX)
print(peer.connect_ex("{path}") or peer.send(b"hello") and peer.recv(5).decode())'"#
    );
    assert_eq!(world.sh("", &script), "2");
    assert_eq!(world.sh(&format!("network.sockets = ['{path}']"), &script), "hello");
    assert!(world.scene.log().iter().any(|record| record["resource"] == format!("unix:{path}")));
}
