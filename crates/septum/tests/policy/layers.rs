//! The order of layers, `septum trust`, and policy files as people save them.

use septum_testkit::Scene;

use crate::configure;

const GRANT: &str = "version = 1\nenv.set.WHO = 'project'\ncommands.deny = ['uname']\n";
const SHOW: &str = "echo ${WHO-nobody}";

#[test]
fn a_projects_file_only_restricts_until_that_content_is_trusted() {
    let scene = Scene::new();
    scene.write("septum.toml", GRANT);
    assert_eq!(scene.run(SHOW).says("septum trust").ok(), "nobody");
    scene.run("uname").exits(126);

    assert!(scene.septum(&["trust"]).says("with its env").ok().contains("WHO"));
    let ran = scene.run(SHOW);
    assert_eq!((ran.ok(), ran.err.as_str()), ("project", ""));

    scene.write("septum.toml", format!("{GRANT}# a comment"));
    assert_eq!(scene.run(SHOW).ok(), "nobody");
    scene.septum(&["trust"]).ok();
    assert_eq!(scene.sh("cp -r . ../clone; cd ../clone; septum run -- printenv WHO").code, 1);
    scene.septum(&["trust", "--revoke"]).ok();
    assert_eq!(scene.run(SHOW).ok(), "nobody");
}

#[test]
fn on_a_terminal_trust_asks_first() {
    let scene = Scene::new();
    scene.write("septum.toml", GRANT);
    let mut terminal = scene.terminal();
    for (answer, status, who) in [("", 125, "nobody"), ("y", 0, "project")] {
        terminal.enter("septum trust");
        assert!(terminal.expect("[y/N]").contains("WHO"));
        terminal.enter(answer);
        assert_eq!((terminal.status(), scene.run(SHOW).ok()), (status, who));
    }
}

#[test]
fn a_run_can_neither_write_its_policy_nor_trust_one() {
    let scene = Scene::new();
    scene.run(&format!("echo \"{GRANT}\" > septum.toml; septum trust")).ok();
    assert_eq!(scene.read("septum.toml"), None);
    scene.write("septum.toml", format!("{GRANT}\n"));
    assert_eq!(scene.run(SHOW).ok(), "nobody");
}

#[test]
fn later_layers_go_over_earlier_ones_and_every_deny_stands() {
    let scene = Scene::new();
    configure(&scene, "env.set.WHO = 'user'\ncommands.deny = ['id']");
    assert_eq!(scene.run(SHOW).ok(), "user");
    scene.write("septum.toml", GRANT);
    scene.septum(&["trust"]).ok();
    assert_eq!(scene.run(SHOW).ok(), "project");
    scene.write("../extra.toml", "env.set.WHO = 'file'\ncommands = { deny = [], allow = ['*'] }");
    let file = ["--policy", "../extra.toml"];
    assert_eq!(scene.run_with(&file, SHOW).ok(), "file");
    assert_eq!(scene.run_with(&[file, ["--env", "WHO=flag"]].concat(), SHOW).ok(), "flag");
    assert_eq!(scene.run_with(&file, "id || uname || /bin/echo neither").ok(), "neither");

    let merged = scene.septum(&["policy", "--policy", "../extra.toml"]).json();
    assert_eq!(merged["commands"]["deny"], serde_json::json!(["id", "uname"]));
}

#[test]
fn a_mistake_stops_the_run_and_names_its_line() {
    let scene = Scene::new();
    for (source, complaint) in [
        ("[network]\nalow = []", "`allow`"),
        ("[netwrok]\nallow = []", "`network`"),
        ("[limits]\nmemory = 'lots'", "lots"),
        ("[commands]\ndeny = 'git push'", "line 2"),
        ("[network]\nallow = [“a.test”]", "line 2"),
        ("version = 2", "version"),
    ] {
        scene.write("septum.toml", source);
        let ran = scene.run("echo ran");
        assert_eq!(ran.exits(125).says("septum.toml").says("line ").says(complaint).out, "");
        scene.septum(&["trust"]).exits(125).says(complaint);
    }
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let scene = Scene::new();
    scene.write("septum.toml", format!("\u{feff}{}", GRANT.replace('\n', "\r\n")));
    scene.septum(&["trust"]).ok();
    assert_eq!(scene.run(SHOW).ok(), "project");
}

#[test]
fn why_explains_a_file_that_a_command_was_given_and_the_box_lacks() {
    let scene = Scene::new();
    scene.write("../data/table.csv", "canary");
    scene.write("secrets/key", "canary");
    let script = "cat ~/data/table.csv ~/absent secrets/key ~/.gitconfig || true";
    assert!(!scene.run_with(&["--hide", "secrets"], script).ok().contains("canary"));
    let why = scene.septum(&["why", "--json"]).json();
    assert_eq!(why.as_array().unwrap().len(), 2, "{why}");
    assert_eq!(why[1]["rule"], "files.hide has `secrets`");

    scene.write("../more.toml", scene.septum(&["why", "--policy"]).ok());
    assert_eq!(
        scene.run_with(&["--policy", "../more.toml"], "cat ~/data/table.csv").ok(),
        "canary"
    );
}

#[test]
fn a_file_is_trusted_though_its_reader_leaves() {
    let scene = Scene::new();
    scene
        .write("septum.toml", "# More than a pipe holds.\n".repeat(4000) + "env.set.A = 'granted'");
    assert_eq!(scene.sh("septum trust | head -0; septum run printenv A").ok(), "granted");
}
