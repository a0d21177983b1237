//! Each way of changing history, and the record that verification then names.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;
use std::sync::mpsc;

use rustix::process::Signal;
use septum_audit::{Event, Identity, Kind, Ledger, Log, Options};
use septum_testkit::Ran;
use sha2::{Digest, Sha256};

use crate::*;

/// Records 1 and 2 are the start and the leases, 3 is the shell, and 4 to 8 are these.
const FIVE: &str = "for n in a b c d e; do /bin/echo step-$n; done; true";

type Edit = fn(&mut Vec<String>);
/// Each edit, the first bad record, and the range that the public key alone narrows it to.
const EDITS: [(&str, Edit, u64, (u64, u64)); 7] = [
    ("a changed byte", |log| log[4] = log[4].replace("step-b", "step-x"), 5, (5, 5)),
    ("a removed record", |log| drop(log.remove(4)), 5, (5, 5)),
    ("two records swapped", |log| log.swap(4, 5), 5, (5, 5)),
    ("a record repeated", |log| log.insert(5, log[4].clone()), 6, (6, 6)),
    ("a line of text inserted", |log| log.insert(5, "hello".into()), 6, (6, 6)),
    (
        "a forged record inserted",
        |log| rechain(log, |log| log.insert(5, log[4].clone())),
        6,
        (2, 10),
    ),
    (
        "a recomputed chain",
        |log| rechain(log, |log| log[4] = log[4].replace("step-b", "x")),
        5,
        (2, 9),
    ),
];

/// Makes an edit, and then mends every number and hash, as anyone can without the key.
fn rechain(log: &mut Vec<String>, edit: Edit) {
    edit(log);
    let mut previous = "0".repeat(64);
    for (number, line) in (1..).zip(log) {
        let old: Value = serde_json::from_str(line).unwrap();
        let set = |line: &str, name: &str, new: Value| {
            line.replace(&format!("\"{name}\":{}", old[name]), &format!("\"{name}\":{new}"))
        };
        *line = set(&set(line, "seq", number.into()), "prev", previous.into());
        previous = hex::encode(Sha256::digest(line.split_once(",\"hash\"").unwrap().0));
        *line = set(line, "hash", previous.as_str().into());
    }
}

fn edited(original: &str, edit: Edit) -> String {
    let mut lines = original.lines().map(str::to_owned).collect();
    edit(&mut lines);
    lines.join("\n") + "\n"
}

fn finished(options: &[&str], scene: &Scene) -> (String, String) {
    scene.run_with(options, FIVE).ok();
    let id = latest(scene);
    (fs::read_to_string(log_path(scene, &id)).unwrap(), id)
}

#[track_caller]
fn blamed(verified: &Ran) -> (u64, u64) {
    let run = &verified.exits(1).json()["runs"][0];
    assert_eq!(run["status"], "broken", "{run}");
    (run["fault"]["record"].as_u64().unwrap(), run["fault"]["through"].as_u64().unwrap())
}

#[test]
fn verification_names_the_first_bad_record() {
    let scene = Scene::new();
    let (original, id) = finished(&[], &scene);
    assert!(scene.septum(&["audit", "verify"]).ok().contains("whole, 9 records"));
    let cut: Edit = |log| log.truncate(6);
    let edits = EDITS.map(|(what, edit, first, _)| (what, edit, first));
    for (what, edit, first) in edits.into_iter().chain([("a cut tail", cut, 7)]) {
        fs::write(log_path(&scene, &id), edited(&original, edit)).unwrap();
        assert_eq!(blamed(&scene.septum(&["audit", "verify", "--json"])), (first, first), "{what}");
        // Reading appends a signed record, which must not launder what came before.
        scene.septum(&["log"]);
        let said = scene.septum(&["audit", "verify", &id[..8]]);
        assert!(
            said.exits(1).out.contains(&format!("broken at record {first}:")),
            "{what}: {said:?}"
        );
    }
}

#[test]
fn an_export_verifies_elsewhere_with_only_the_public_key() {
    let (scene, elsewhere) = (Scene::new(), Scene::new());
    let (original, _) = finished(&[], &scene);
    scene.run("true").ok();
    elsewhere.write("key", scene.septum(&["audit", "key"]).out);
    let verify = |log: &str| {
        elsewhere.write("log", log);
        elsewhere.septum(&["audit", "verify", "--json", "--file", "log", "--key", "key"])
    };
    let exported = scene.septum(&["audit", "export"]).out;
    for copy in [exported.clone(), format!("\u{feff}{}", exported.replace('\n', "\r\n"))] {
        assert_eq!(verify(&copy).exits(0).json()["runs"].as_array().unwrap().len(), 2);
    }
    for (what, edit, _, range) in EDITS {
        assert_eq!(blamed(&verify(&edited(&original, edit))), range, "{what}");
    }
    verify(&edited(&original, |log| log.truncate(6))).exits(1);
    verify("").exits(1);
    assert!(!elsewhere.state.exists(), "checking a file needs no state");

    elsewhere.write("key", elsewhere.septum(&["audit", "key"]).out);
    assert_eq!(blamed(&verify(&original)), (1, 1));
}

#[test]
fn a_killed_run_is_unfinished_and_not_forged() {
    let scene = Scene::new();
    let mut run = scene.spawn(&[], "/bin/echo ready; sleep 200");
    assert_eq!(run.line(), "ready");
    run.signal(Signal::KILL);
    run.wait().exits(137);
    // As if it had died in the middle of a write.
    let id = latest(&scene);
    let mut log = fs::File::options().append(true).open(log_path(&scene, &id)).unwrap();
    write!(log, "{{\"v\":1,\"seq\":{},\"audit", records(&scene, &id).len() + 1).unwrap();
    for _ in ["before it is read", "after"] {
        let said = scene.septum(&["audit", "verify"]);
        assert!(said.ok().contains("unfinished") && !said.out.contains("broken"), "{said:?}");
        assert!(scene.septum(&["log"]).ok().contains("/bin/echo ready"));
    }
}

#[test]
fn a_deleted_log_run_or_ledger_shows() {
    let scene = Scene::new();
    let (_, first) = finished(&[], &scene);
    let (_, second) = finished(&[], &scene);
    let names = |arguments: &[&str], id: &str, why: &str| {
        let said = scene.septum(&[&["audit", "verify"], arguments].concat());
        assert!(
            said.exits(1).out.lines().any(|line| line.contains(id) && line.contains(why)),
            "{said:?}"
        );
    };
    fs::remove_file(log_path(&scene, &first)).unwrap();
    names(&[&first], &first, "deleted");
    scene.septum(&["audit", "export"]).exits(1).says("was deleted");
    scene.septum(&["log", &first]).exits(125).says("audit.jsonl");
    fs::remove_dir_all(scene.state.join("runs").join(&first)).unwrap();
    for arguments in [&[][..], &["--all"], &[&first[..8]]] {
        names(arguments, &first, "deleted");
    }
    scene.septum(&["audit", "verify", &second]).ok();

    let ledger = scene.state.join("ledger.jsonl");
    fs::write(&ledger, edited(&fs::read_to_string(&ledger).unwrap(), |all| drop(all.drain(..2))))
        .unwrap();
    names(&[], "", "the ledger is broken");
    fs::remove_file(ledger).unwrap();
    names(&[], &second, "the ledger does not list");
}

/// Writes run `id`'s log and the ledger anew, as the key's holder can, and asks the witness.
fn shows_a_rewrite(scene: &Scene, id: &str, received: &str) {
    scene.write("received", received);
    let verify = || scene.septum(&["audit", "verify", "--json", "--witness", "received"]);
    assert_eq!(verify().exits(0).json()["runs"][0]["witnessed"], true);

    let forge = tempfile::tempdir().unwrap();
    fs::copy(scene.state.join("audit.key"), forge.path().join("audit.key")).unwrap();
    let (ledger, path) = (Ledger::open(forge.path()).unwrap(), forge.path().join("log"));
    let identity = Identity { run_id: id.into(), ..Identity::default() };
    let log = Log::create(&path, identity, &ledger, Options::default()).unwrap();
    log.append(&Event::new(Kind::Start)).and_then(|()| log.finish()).unwrap();
    fs::write(log_path(scene, id), fs::read(path).unwrap()).unwrap();
    fs::write(
        scene.state.join("ledger.jsonl"),
        fs::read(forge.path().join("ledger.jsonl")).unwrap(),
    )
    .unwrap();
    scene.septum(&["audit", "verify"]).ok();
    assert_eq!(blamed(&verify()), (1, 1));
}

#[test]
fn an_http_witness_shows_a_log_signed_again() {
    let (scene, server) = (Scene::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let witness =
        format!("audit.witness = 'http://{}/in?key=canary'", server.local_addr().unwrap());
    let (sender, bodies) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let body = BufReader::new(&stream)
                .lines()
                .map(Result::unwrap)
                .find(|line| line.starts_with('{'));
            let status = if sender.send(body.unwrap() + "\n").is_ok() { 204 } else { 503 };
            write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").unwrap();
        }
    });
    let options = policy(&scene, &witness);
    let (log, id) = finished(&options, &scene);
    let received: String = bodies.try_iter().collect();
    assert!(!received.contains("step-") && !log.contains("canary"));
    shows_a_rewrite(&scene, &id, &received);

    drop(bodies);
    let refused = scene.run_with(&options, "echo ran");
    assert_eq!(refused.exits(125).says("503").out, "");
    assert!(!refused.err.contains("canary"));
}

#[test]
fn a_syslog_witness_shows_a_log_signed_again() {
    let scene = Scene::new();
    let path = scene.root.join("syslog");
    let socket = UnixDatagram::bind(&path).unwrap();
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
    let (_, id) =
        finished(&policy(&scene, &format!("audit.witness = 'syslog:{}'", path.display())), &scene);
    socket.set_nonblocking(true).unwrap();
    let (mut received, mut datagram) = (String::new(), [0; 1024]);
    while let Ok(length) = socket.recv(&mut datagram) {
        received +=
            &format!("Jan  2 13:00:00 host {}", String::from_utf8_lossy(&datagram[..length]));
    }
    shows_a_rewrite(&scene, &id, &received);
}
