//! Only the page itself, with the token, on the host.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

/// The whole answer to a request with exactly these headers.
fn ask(ui: &Dashboard, method: &str, path: &str, headers: &str) -> String {
    let body = if method == "POST" { r#"{"action":"pause"}"# } else { "" };
    let mut stream = TcpStream::connect(("127.0.0.1", ui.port)).unwrap();
    let rest = format!(
        "Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    let request = format!("{method} {path} HTTP/1.1\r\n{headers}\r\n{rest}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn it_takes_the_token_its_own_host_and_its_own_origin() {
    let scene = Scene::new();
    let (id, ui) = (scene.start(&[]), Dashboard::start(&scene));
    let (token, port) = (&ui.token, ui.port);
    let status =
        |method, path: &str, headers: &str| ask(&ui, method, path, headers)[9..12].to_owned();
    let state = || scene.septum(&["ls", "--json"]).json()[0]["state"].clone();
    let host = format!("Host: 127.0.0.1:{port}");
    let own = format!("{host}\r\nOrigin: http://127.0.0.1:{port}");
    let run = format!("/{token}/api/runs/{id}");

    let page = ask(&ui, "GET", &format!("/{token}/"), &host);
    assert!(page.starts_with("HTTP/1.1 200") && page.contains("frame-ancestors 'none'"), "{page}");
    assert_eq!(status("GET", &run, &format!("Host: localhost:{port}")), "200");
    assert_eq!(status("GET", &format!("/{token}"), &host), "307");
    for wrong in ["", &token[1..], &format!("{token}0"), &Dashboard::start(&scene).token] {
        assert_eq!(status("GET", &format!("/{wrong}/"), &host), "403", "{wrong}");
        assert_eq!(status("POST", &run.replace(token, wrong), &own), "403", "{wrong}");
    }
    for name in ["rebound.test", "127.0.0.1.rebound.test", "localhost:1@rebound.test"] {
        let headers = format!("Host: {name}:{port}\r\nOrigin: http://{name}:{port}");
        assert_eq!(
            [status("GET", &run, &headers), status("POST", &run, &headers)],
            ["403"; 2],
            "{name}"
        );
    }
    for origin in ["null", "http://other.test", "http://127.0.0.1:1", "http://127.0.0.1"] {
        let headers = format!("{host}\r\nOrigin: {origin}");
        assert_eq!(
            [status("GET", &run, &headers), status("POST", &run, &headers)],
            ["403"; 2],
            "{origin}"
        );
    }
    assert_eq!(status("POST", &run, &host), "403");
    assert_eq!(status("GET", &format!("/{token}/api/runs/..%2f..%2faudit.key"), &host), "409");
    assert_eq!(state(), "running");
    assert_eq!((status("POST", &run, &own).as_str(), state()), ("200", "paused".into()));

    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(
        sockets.contains(&format!("0100007F:{port:04X} 00000000:0000 0A")),
        "it listens on loopback only"
    );
    scene.septum(&["ui", "--port", &port.to_string()]).exits(125).says("in use");
}

#[test]
fn no_box_reaches_it_whatever_it_is_granted() {
    let scene = Scene::new();
    let (ui, other) = (Dashboard::start(&scene), TcpListener::bind("127.0.0.1:0").unwrap());
    let other_port = other.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in other.incoming().flatten() {
            let _ = stream.read(&mut [0; 1024]);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
        }
    });
    let exact = format!("localhost:{}", ui.port);
    for (host, rules) in [
        ("localhost", vec![exact, format!("localhost:{other_port}")]),
        ("localhost", vec!["localhost:*".into()]),
        ("localhost", vec!["GET localhost:*".into()]),
        ("127.0.0.1", vec!["127.0.0.1:*".into()]),
        ("pinned.test", vec!["pinned.test:*".into()]),
    ] {
        let mut options = vec!["--resolve", "pinned.test=127.0.0.1"];
        options.extend(rules.iter().flat_map(|rule| ["--allow-net", rule]));
        // Even with the token, which a box never has. The dashboard's every answer has this header.
        let script = format!(
            "curl -sfi http://{host}:{other_port}/ | grep -c '200 OK'
            curl -si http://{host}:{}/{}/ | grep -ci content-security-policy || true",
            ui.port, ui.token
        );
        assert_eq!(scene.run_with(&options, &script).ok(), "1\n0", "{rules:?}");
        assert!(scene.septum(&["why"]).ok().contains("dashboard"), "{rules:?}");
    }
}
