use serde_json::json;

use crate::{septum, septum_in};

#[test]
fn show_takes_a_fingerprint_or_a_name() {
    let shown = septum("score show l1:4/l2:4/l3:4/l4:0/l5:2/l6:—/l7:2 --json").json();
    assert_eq!(shown["fingerprint"], "4/4/4/0/2/-/2");
    let threats = json!({"T1": "partial", "T2": "partial", "T3": "none", "T3_local": "full", "T3_remote": "none",
        "T4": "partial", "T5": "partial", "T6": "full", "T7": "full"});
    assert_eq!(shown["threats"], threats);
    assert!(shown["warnings"][0].as_str().unwrap().contains("open network"));
    assert_eq!(
        septum("score show 4/4/4/0/2/-/2 --ephemeral --json").json()["threats"]["T5"],
        "full"
    );

    let table = septum("score show NONO").out;
    assert!(table.contains("Fingerprint 3/-/3/3/3/3/3") && table.contains("● full L+R"), "{table}");
    assert!(table.contains("kajogo777/the-agent-sandbox-taxonomy"));
}

#[test]
fn a_leading_dash_is_no_option() {
    assert_eq!(septum("score show -/-/1/2/3/2/3 --json").json()["fingerprint"], "-/-/1/2/3/2/3");
    let stack = septum("score compose 4/4/4/0/2/-/2 -/-/1/2/3/2/3 --json").json();
    assert_eq!(stack["fingerprint"], "4/4/4/2/3/2/3");
}

#[test]
fn compare_prints_markdown_and_lists_every_product() {
    let markdown = septum("score compare e2b leash --format markdown").out;
    assert!(markdown.contains(
        "\n| E2B | 4.1 | 4.2 | 4.1 | 2.2 | 1.1 | - | 1.1 | ◐ | ◐ | L●/R◐ | ● | ◐ | ● | ● |\n"
    ));
    assert_eq!(septum("score compare --json").json().as_array().unwrap().len(), 27);
}

#[test]
fn require_fails_a_job_and_names_the_layers() {
    assert_eq!(septum("score show nono --require -/-/3/3/3/2/2").code, 0);
    let short = septum("score show nono --require 3/2/4/-/-/-/- --json");
    assert_eq!((short.code, &short.json()["name"]), (1, &json!("nono")));
    assert!(
        short.err.contains("L2 Resources is -, needs 2")
            && short.err.contains("L3 Filesystem is 3, needs 4")
    );
}

#[test]
fn what_cannot_be_read_is_named() {
    for (line, message) in [
        ("score show 4/4/9/0/2/-/2", "position 3 (L3)"),
        ("score show 4", "position 2 is missing"),
        ("score show nono --require 3/3", "position 3 is missing"),
        ("score show deno", "Deno Sandbox, Deno Deploy"),
        ("score show Daytone", "did you mean \"Daytona\""),
        ("score show e2c", "did you mean \"E2B\""),
        ("score show septum", "septum probe"),
        ("score show nono.yaml", "nono.yaml: No such file"),
        ("score show /dev/zero", "larger than 8 MiB"),
        ("score recommend --untrusted", "give --remote-writes"),
    ] {
        let ran = septum(line);
        assert!(
            ran.code == 125 && ran.out.is_empty() && ran.err.contains(message),
            "{line}: {}",
            ran.err
        );
    }
}

#[test]
fn a_card_file_joins_the_products_and_its_text_stays_text() {
    let home = tempfile::tempdir().unwrap();
    let run = |line: &str| septum_in(home.path(), &line.split(' ').collect::<Vec<_>>(), "");
    let card = run("score show 3/3/4/4/3/2/3 --format yaml")
        .out
        .replace("3/3/4/4/3/2/3", r#""ours \e[2J|<b>""#);
    std::fs::write(home.path().join("card"), card).unwrap();

    assert_eq!(run("score show ours --cards card --json").json()["fingerprint"], "3/3/4/4/3/2/3");
    let markdown = run("score compare card --format markdown").out;
    assert!(markdown.contains(r"\|\<b\> | 3 |") && !markdown.contains('\x1b'), "{markdown}");
    assert!(run("score show card").out.contains("[2J"));

    assert_eq!(run("score report --cards card -o all.svg").code, 0);
    let picture = std::fs::read_to_string(home.path().join("all.svg")).unwrap();
    assert!(picture.starts_with("<svg") && picture.matches("class='row'").count() == 28);
    assert!(run("score report card").out.contains("data-fingerprint='3/3/4/4/3/2/3'"));
}

#[test]
fn recommend_gives_the_same_by_flags_and_by_answers() {
    let by_flags = septum(
        "score recommend --untrusted --remote-writes no --network --credentials --unattended \
         --audit regulated --persistent no --runs-on linux,docker --json",
    );
    let home = tempfile::tempdir().unwrap();
    let answers = "Y\r\nn\r\nyes\r\ny\r\ny\r\nregulated\r\nno\r\nlinux docker\r\n";
    let found = septum_in(home.path(), &["score", "recommend", "--json"], answers).json();
    assert_eq!(found, by_flags.json());
    assert_eq!(found["singles"], json!([]));
    assert_eq!(found["pairs"][0]["name"], "Docker Sandbox + nono");
    assert_eq!(found["pairs"][0]["reasons"][0], "L1 is 4");
}
