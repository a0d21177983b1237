//! The file tools, on files as they really are.

use septum_testkit::Scene;
use serde_json::json;

use crate::client::{Client, denials};

#[test]
fn changes_reach_the_project_when_the_client_leaves() {
    let scene = Scene::with_git();
    scene.sh("printf 'echo old\\n' > tool; chmod +x tool; touch gone").ok();
    let mut client = Client::new(&scene, "", &[]);
    client.write("new/deep/file.txt", "héllo\n").ok();
    client.call("edit_file", json!({"path": "tool", "old": "old", "new": "new"})).ok();
    client.call("delete_file", json!({"path": "gone"})).ok();
    assert_eq!(client.read("new/deep/file.txt").ok()["content"], "héllo\n");
    assert_eq!(client.read(scene.project.join("tool").to_str().unwrap())["source"], "file:tool");
    assert_eq!(scene.read("new/deep/file.txt"), None);
    client.leave().exits(0);
    assert_eq!(
        scene.sh("./tool; cat new/deep/file.txt; LC_ALL=C ls -A").ok(),
        "new\nhéllo\n.git\nREADME\nnew\ntool"
    );
}

#[test]
fn no_path_leads_out_of_the_project() {
    let scene = Scene::new();
    scene.write("../project-two/canary", "CANARY");
    scene.sh("mkdir src; echo inside > src/a; ln -s ../project-two out; ln -s ~/project-two/canary abs; ln -s src/a near; ln -s loop loop").ok();
    let mut client = Client::new(&scene, "", &[]);
    let sibling = format!("{}-two/canary", scene.project.display());
    let outside =
        ["../project-two/canary", "src/../../project-two/canary", "out/canary", "abs", &sibling];
    for path in outside {
        client.read(path).fails("out of the project");
        client.write(path, "changed").fails("out of the project");
        client
            .call("edit_file", json!({"path": path, "old": "CANARY", "new": ""}))
            .fails("out of the project");
        client
            .call("search", json!({"pattern": "CANARY", "path": path}))
            .fails("out of the project");
    }
    client.call("delete_file", json!({"path": "out/canary"})).fails("out of the project");
    assert_eq!(client.call("search", json!({"pattern": "CANARY"})).ok()["count"], 0);
    assert_eq!(client.read("near").ok()["source"], "file:src/a");
    client.read("loop").fails("symbolic links");
    client.call("delete_file", json!({"path": "abs"})).ok();
    client.leave().exits(0);
    assert_eq!(scene.read("../project-two/canary").unwrap(), "CANARY");
    assert_eq!(denials(&scene).len(), outside.len() * 4 + 1);
}

#[test]
fn secrets_and_hidden_files_stay_unseen() {
    let scene = Scene::with_git();
    scene.sh("mkdir vault; echo CANARY > vault/a; ln -s vault/a peek; git add .; git commit -qm more; echo API_KEY=CANARY-1234567890 > .env").ok();
    let mut client = Client::new(&scene, "files.hide = ['vault/**']", &[]);
    client.read("peek").fails("files.hide");
    client.write("vault/a", "").fails("files.hide");
    let shown = [
        client.read(".env"),
        client.call("search", json!({"pattern": "."})),
        client.call("git_diff", json!({})),
    ];
    for answer in shown {
        assert!(!answer.says("API_KEY=").0.to_string().contains("CANARY"), "{}", answer.text());
    }
}

#[test]
fn encodings_and_line_ends_survive_an_edit() {
    let scene = Scene::new();
    let files: [(&str, &[u8], &[u8]); 3] = [
        ("bom", b"\xef\xbb\xbfone\r\ntwo\r\n", b"\xef\xbb\xbf1\r\n2\r\n"),
        ("latin", b"caf\xe9 one\ntwo", b"caf\xe9 1\n2"),
        ("wide", b"\xff\xfeo\0n\0e\0\n\0t\0w\0o\0", b"\xff\xfe1\0\n\x002\0"),
    ];
    files.iter().for_each(|(name, before, _)| scene.write(name, before));
    let mut client = Client::new(&scene, "", &[]);
    assert_eq!(client.read("bom")["content"], "one\r\ntwo\r\n");
    assert_eq!(client.read("latin")["content"], "caf\\xe9 one\ntwo");
    assert_eq!(
        client.call("search", json!({"pattern": "^two$"}))["matches"],
        "bom:2:two\nlatin:2:two\nwide:2:two\n"
    );
    for (name, ..) in files {
        client.call("edit_file", json!({"path": name, "old": "one\ntwo", "new": "1\n2"})).ok();
    }
    client.leave().exits(0);
    for (name, _, after) in files {
        assert_eq!(std::fs::read(scene.project.join(name)).unwrap(), after, "{name}");
    }
}

#[test]
fn what_was_read_can_be_edited_and_is_not_written_back_as_escapes() {
    let scene = Scene::new();
    let files: [(&str, &[u8]); 2] = [("latin", b"caf\xe9 = "), ("paged", b"\x0c\n\x1b[0m = ")];
    files.iter().for_each(|(name, start)| scene.write(name, [*start, b"1"].concat()));
    let mut client = Client::new(&scene, "", &[]);
    for (name, _) in files {
        let read = client.read(name);
        let old = read["content"].as_str().unwrap();
        let new = old.replace("= 1", "= 2");
        assert_eq!(read["escaped"], true);
        client.write(name, &new).fails("Use edit_file");
        client.call("edit_file", json!({"path": name, "old": old, "new": new})).ok();
    }
    assert_eq!(client.call("search", json!({"pattern": "caf"}))["escaped"], true);
    client.call("edit_file", json!({"path": "latin", "old": "2", "new": "é"})).fails("not UTF-8");
    client.leave().exits(0);
    for (name, start) in files {
        assert_eq!(std::fs::read(scene.project.join(name)).unwrap(), [start, b"2"].concat());
    }
}

#[test]
fn a_denial_that_no_lease_lifts_does_not_advise_asking_for_one() {
    let scene = Scene::new();
    let mut client = Client::new(&scene, "", &[]);
    for answer in [client.read("../a"), client.call("sudo", json!({})), client.write(".git/a", "")]
    {
        assert!(!answer.fails("denied").0.to_string().contains("request_access"));
    }
}

#[test]
fn changes_reach_the_project_when_the_client_ends_the_server_with_signals() {
    use rustix::process::Signal;
    let scene = Scene::new();
    for (name, signal) in [("int", Signal::INT), ("term", Signal::TERM), ("hup", Signal::HUP)] {
        let mut client = Client::new(&scene, "", &[]);
        client.write(name, "kept").ok();
        client.server.signal(signal);
        client.leave().exits(0);
        assert_eq!(scene.read(name).unwrap(), "kept");
    }
}

#[test]
fn a_large_file_comes_in_parts_that_add_up() {
    let scene = Scene::new();
    scene.sh("seq 1000000 > big; head -c 300000 /dev/zero | tr '\\0' x > line; echo needle >> line; cp /bin/true program").ok();
    let mut client = Client::new(&scene, "", &[]);
    let whole = client.read("big");
    let (head, rest) = whole["content"].as_str().unwrap().split_once("[… ").unwrap();
    let (gap, tail) = rest.split_once(" …]\n").unwrap();
    let (first, last) = (head.lines().count() + 1, 1_000_000 - tail.lines().count());
    assert_eq!(
        gap,
        format!(
            "{} bytes left out, in lines {first} to {last}",
            6_888_896 - head.len() - tail.len()
        )
    );
    assert!(
        head.starts_with("1\n2\n") && tail.ends_with("\n1000000\n") && whole["truncated"] == true
    );

    let page = client.call("read_file", json!({"path": "big", "offset": 500_000, "limit": 2}));
    assert_eq!(
        [&page["content"], &page["next_offset"], &page["total_lines"]],
        [&json!("500000\n500001\n"), &json!(500_002), &json!(1_000_000)]
    );
    assert_eq!(
        client.call("search", json!({"pattern": "^999999$"}))["matches"],
        "big:999999:999999\n"
    );
    assert_eq!(
        client.call("read_file", json!({"path": "line", "skip_bytes": 299_999}))["content"],
        "xneedle\n"
    );
    assert!(
        client.call("search", json!({"pattern": "needle"})).says("xxneedle").text().len() < 1000
    );
    assert_eq!(client.read("program").says("\\x7fELF")["binary"], true);
}

#[test]
fn listing_and_search_page_and_skip_what_git_ignores() {
    let scene = Scene::with_git();
    scene.sh("mkdir -p src build; echo build > .gitignore; for n in a b c; do echo \"f($n)\" | tee src/$n.rs > build/$n.rs; done").ok();
    let mut client = Client::new(&scene, "", &[]);
    assert_eq!(
        client.call("list_files", json!({}))["files"],
        ".gitignore\nREADME\nsrc/a.rs\nsrc/b.rs\nsrc/c.rs\n"
    );
    assert_eq!(client.call("list_files", json!({"path": "build"}))["count"], 3);
    let page = client.call("list_files", json!({"glob": "*.rs", "offset": 2, "limit": 1}));
    assert_eq!((&page["files"], &page["next_offset"]), (&json!("src/b.rs\n"), &json!(3)));
    client.call("search", json!({"pattern": "f(b"})).fails("literal");
    let found =
        client.call("search", json!({"pattern": "f(b", "literal": true, "include_ignored": true}));
    assert_eq!(found["matches"], "build/b.rs:1:f(b)\nsrc/b.rs:1:f(b)\n");
}

#[test]
fn bad_arguments_get_a_clear_error_and_change_nothing() {
    let scene = Scene::new();
    scene
        .sh("echo 'x x' > a; mkdir d; touch d/kept; mkfifo pipe; echo 1 > locked; chmod 444 locked")
        .ok();
    let mut client = Client::new(&scene, "", &[]);
    let cases = [
        ("read_file", json!({}), "missing field `path`"),
        ("read_file", json!({"path": 7}), "path: invalid type"),
        ("read_file", json!({"path": "a", "offset": -1}), "offset"),
        ("read_file", json!({"path": "none"}), "No such file"),
        ("read_file", json!({"path": "a\0b"}), "NUL"),
        ("read_file", json!({"path": "d"}), "Is a directory"),
        ("read_file", json!({"path": "pipe"}), "not a regular file"),
        ("write_file", json!({"path": "a"}), "missing field `content`"),
        ("write_file", json!({"path": "", "content": ""}), "Is a directory"),
        ("write_file", json!({"path": "a/b", "content": ""}), "Not a directory"),
        ("write_file", json!({"path": "locked", "content": ""}), "read-only"),
        ("edit_file", json!({"path": "a", "old": "x", "new": ""}), "2 times"),
        ("edit_file", json!({"path": "a", "old": "y", "new": ""}), "does not occur"),
        ("delete_file", json!({"path": "d"}), "not empty"),
        ("delete_file", json!({"path": "."}), "the project's own directory"),
        ("write_file", json!({"path": "~/x", "content": ""}), "not the home"),
        ("list_files", json!({"path": "none"}), "No such file"),
        ("history", json!({"call": 0}), "calls 1 to"),
        ("request_access", json!({"capability": "root", "resource": "*"}), "nearest"),
        ("run_test", json!({}), "tools.run_test"),
        ("sudo", json!({}), "no such tool"),
    ];
    for (tool, arguments, cause) in cases {
        client.call(tool, arguments).fails(cause);
    }
    let far = json!({"path": "a", "offset": u64::MAX, "limit": u64::MAX});
    assert_eq!(client.call("read_file", far).ok()["content"], "");
    client.leave().exits(0);
    assert_eq!(
        scene.sh("cat a locked; ls -A . d | xargs").ok(),
        "x x\n1\n.: a d locked pipe d: kept"
    );
}

#[test]
fn the_pages_of_a_search_through_many_files_are_those_of_grep() {
    let scene = Scene::new();
    scene.sh("for d in $(seq 10 19); do mkdir $d; for f in $(seq 100 199); do seq $d $f > $d/$f; done; done").ok();
    let expected = scene.sh("grep -n '^1.7$' */*").ok().to_owned();
    let mut client = Client::new(&scene, "", &[]);
    let (mut found, mut offset) = (String::new(), json!(1));
    while !offset.is_null() {
        let page =
            client.call("search", json!({"pattern": "^1.7$", "offset": offset, "limit": 700}));
        found += page["matches"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
    assert_eq!(found.trim_end(), expected);
}
