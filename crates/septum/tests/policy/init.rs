//! `septum init`, then real installs from the registries that this machine's tools are set to use.

use std::process::Command;

use septum_testkit::{Ran, Scene};

use crate::text;

/// A fresh project, whose user's tools point where the tester's do.
fn project(files: &[(&str, &str)]) -> Scene {
    let scene = Scene::with_git();
    files.iter().for_each(|(path, content)| scene.write(path, content));
    scene
}

fn ask(script: &str) -> String {
    Ran::of(Command::new("sh").args(["-c", script])).out.trim().to_owned()
}

/// The requests of the latest run, as `METHOD host/path`.
fn fetches(scene: &Scene) -> Vec<String> {
    let log = scene.log();
    let fetches = log.iter().filter(|record| record["capability"] == "network.fetch");
    fetches.map(|r| format!("{} {}", text(&r["operation"]), text(&r["resource"]))).collect()
}

/// Installs twice, and sees that only the first time fetches what is named `archive`.
fn installs_then_uses_the_cache(scene: &Scene, install: &str, archive: &str) {
    let init = scene.septum(&["init"]);
    assert!(!init.err.contains("failed"), "{init:?}");
    assert_eq!(init.exits(0).out, scene.read("septum.toml").unwrap());
    let downloads = || fetches(scene).iter().filter(|fetch| fetch.contains(archive)).count();
    let first = scene.run(install);
    assert!(!first.exits(0).err.contains("denied"), "{first:?}");
    assert_ne!(downloads(), 0, "{:?}", fetches(scene));
    scene.sh("git clean -qfdx node_modules .venv").ok();
    scene.run(install).ok();
    assert_eq!(downloads(), 0, "{:?}", fetches(scene));
}

#[test]
fn npm_installs() {
    let manifest = r#"{ "dependencies": { "is-odd": "3.0.1" }, "scripts": { "test": "node -p \"require('is-odd')(3)\"" } }"#;
    let settings = format!("registry={}", ask("npm config get registry"));
    let scene = project(&[("package.json", manifest), ("../.npmrc", &settings)]);
    installs_then_uses_the_cache(&scene, "npm install", ".tgz");
    assert_eq!(scene.sh("npm test --silent").ok(), "true");
    assert!(scene.read("septum.toml").unwrap().contains(r#"run_test = ["npm", "test"]"#));
    assert_eq!(scene.sh("ls ~/.npm/_cacache").code, 2);
}

/// pip keeps a download only if the server lets it, which mirrors may not, but always what it built.
#[test]
fn pip_installs() {
    let index = ask("pip config get global.index-url");
    let settings = if index.is_empty() { index } else { format!("[global]\nindex-url={index}") };
    let scene =
        project(&[("requirements.txt", "docopt==0.6.2"), ("../.config/pip/pip.conf", &settings)]);
    let install = "python3 -m venv .venv; .venv/bin/pip install --use-pep517 -r requirements.txt";
    installs_then_uses_the_cache(&scene, install, "docopt-0.6.2.tar.gz");
    assert_eq!(
        scene.sh(".venv/bin/python -c 'import docopt; print(docopt.__version__)'").ok(),
        "0.6.2"
    );
}

#[test]
fn cargo_fetches() {
    let manifest = "[package]\nname = 'fresh'\nedition = '2021'\n[dependencies]\nitoa = '=1.0.19'";
    let scene = project(&[("Cargo.toml", manifest), ("src/lib.rs", "")]);
    // The toolchain may lie in a home that is closed to the scene's user.
    let toolchain = ask("rustc --print sysroot");
    scene.sh("mkdir ~/rust; ln -s ~/rust/bin/{cargo,rustc} ../../bin").ok();
    let copy = |how| format!("cp -R{how} {toolchain}/bin {toolchain}/lib {:?}/rust", scene.home);
    ask(&format!("{} || {}", copy("l"), copy("f")));
    installs_then_uses_the_cache(&scene, "cargo fetch", "/itoa/");
    assert!(scene.read("Cargo.lock").unwrap().contains("itoa"));
}

#[test]
fn init_keeps_a_file_that_is_there_and_what_it_writes_is_valid_throughout() {
    let scene = project(&[("septum.toml", "# mine")]);
    scene.septum(&["init"]).exits(125).says("--force");
    assert_eq!(scene.read("septum.toml").unwrap(), "# mine");
    assert_eq!(scene.septum(&["init", "--force", "--json"]).json()["trusted"], true);
    assert_eq!(scene.run("true").err, "");
    scene.sh(r"sed -i -E 's/^# (\[|[a-z_]+ = )/\1/' septum.toml").ok();
    assert_eq!(scene.septum(&["policy"]).json()["commands"]["ask"][0], "terraform apply");
}
