//! Completions and man pages.

use septum_testkit::Scene;

#[test]
fn bash_completes_commands_and_options_but_no_internal_ones() {
    let scene = Scene::new();
    let complete = |line: &str| {
        let script = format!(
            r#"set +e; . <(septum completions bash); COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _septum septum "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        scene.sh(&script).ok().to_owned()
    };
    assert_eq!(complete("septum doc"), "doctor");
    assert_eq!(complete("septum run --allow-n"), "--allow-net");
    assert_eq!(complete("septum lease rev"), "revoke");
    assert_eq!(complete("septum run --profile cl"), "claude");
    assert_eq!(complete("septum run -- unam"), "uname");
    assert_eq!(complete("septum superv"), "");
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_gets_the_list() {
    let scene = Scene::new();
    for shell in ["zsh", "fish"] {
        assert!(scene.septum(&["completions", shell]).ok().contains("allow-net"));
    }
    scene.septum(&["completions", "tcsh"]).exits(125).says("zsh");
}

#[test]
fn each_public_command_has_a_man_page() {
    let scene = Scene::new();
    scene.septum(&["man", "new/man1"]).ok();
    let page = |name: &str| scene.read(format!("new/man1/{name}.1"));
    assert!(page("septum").unwrap().contains(r"septum\-run(1)"));
    assert!(page("septum-run").unwrap().contains(r"\-\-allow\-net"));
    assert!(page("septum-run").unwrap().contains(concat!("septum ", env!("CARGO_PKG_VERSION"))));
    assert!(page("septum-lease-grant").is_some() && page("septum-supervise").is_none());
    scene.septum(&["man", "new/man1/septum.1"]).exits(125).says("cannot write in");
}

#[test]
fn a_slip_gets_a_message_that_says_what_to_write() {
    let scene = Scene::new();
    scene.write("plan.toml", "[plan]\ngoal = 'one'");
    scene.write("tools.toml", "mcp.tools = ['read_fil']");
    for (line, message) in [
        ("lease grant work process.exec", "RESOURCE is missing"),
        ("lease grant process.exec", "RESOURCE is missing"),
        ("lease revoke work", "LEASE is missing"),
        ("run --policy plan.toml true", "`[[plan]]`"),
        ("run --publish 8080:80 true", "write one port"),
        ("run --pids 0 true", "above zero"),
        ("exec work ls", "put `--` before"),
        ("mcp --policy tools.toml", "did you mean `read_file`"),
    ] {
        scene.sh(&format!("septum {line}")).exits(125).says(message);
    }
    scene.sh("mkdir ../other; cd ../other; septum ls --here").says("no runs in this project");
    scene.sh("septum run true; septum why").says("--allow-net localhost:PORT");
    assert!(
        !scene.sh("septum lease grant --help; septum lease revoke --help").ok().contains("WORD")
    );
}
