//! The official Python and TypeScript clients fix a failing test, in both eras of the protocol.
//!
//! They are installed once, from the registries that pip and npm are set to use.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use septum_testkit::{Ran, Scene};

const PYTHON: &str = "mcp==2.4.1";
const TYPESCRIPT: &str = "@modelcontextprotocol/client@2.6.0";
const ERAS: [&str; 2] = ["2025-11-25", "2026-07-28"];

const TEST: &str = "import unittest\nfrom calc import add\n\n\nclass Add(unittest.TestCase):\n    \
    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n";

#[test]
fn python_fixes_a_failing_test() {
    let cache = installed(PYTHON, "python3 -m venv . && bin/pip install --quiet --no-compile");
    fs::write(cache.join("fix.py"), include_str!("fixtures/fix.py")).unwrap();
    ERAS.iter().for_each(|era| fix(&cache.join("bin/python"), &cache.join("fix.py"), era));
}

#[test]
fn typescript_fixes_a_failing_test() {
    let cache = installed(TYPESCRIPT, "npm install --prefix . --ignore-scripts --no-audit");
    fs::write(cache.join("fix.mjs"), include_str!("fixtures/fix.mjs")).unwrap();
    ERAS.iter().for_each(|era| fix(Path::new("node"), &cache.join("fix.mjs"), era));
}

fn installed(package: &str, installer: &str) -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join(package.replace(['/', '@', '='], "_"));
    fs::create_dir_all(&cache).unwrap();
    let directory = File::open(&cache).unwrap();
    directory.lock().unwrap();
    if !cache.join("installed").exists() {
        Ran::of(
            Command::new("sh").arg("-c").arg(format!("{installer} {package}")).current_dir(&cache),
        )
        .ok();
        fs::write(cache.join("installed"), "").unwrap();
    }
    cache
}

fn fix(interpreter: &Path, script: &Path, era: &str) {
    let scene = Scene::new();
    scene.write("calc.py", "def add(a, b):\n    return a - b\n");
    scene.write("test_calc.py", TEST);
    scene.write(
        "../policy.toml",
        "changes.only = ['calc.py']\ntools.run_test = ['python3', '-B', '-m', 'unittest']",
    );
    scene.sh("git init -q; git add .; git commit -qm first; python3 -B -m unittest").exits(1);

    let ran = Ran::of(Command::new(interpreter).arg(script).arg(era).args(server(&scene)));
    assert_eq!(ran.ok(), format!("fixed, speaking {era}"));
    assert_eq!(
        scene.sh("python3 -B -m unittest; git status --short; git log -1 --format=%s").ok(),
        "Fix add"
    );
    scene.septum(&["audit", "verify"]).ok();
}

/// The client stays with the tests' user, whose interpreters it needs. The server is the scene's.
fn server(scene: &Scene) -> Vec<OsString> {
    let user = scene.project.metadata().unwrap().uid();
    let setpriv = format!("setpriv --reuid={user} --regid={user} --clear-groups");
    let mut words: Vec<OsString> =
        setpriv.split(' ').filter(|_| septum_testkit::is_root()).map(Into::into).collect();
    words.extend(["env".into(), "-i".into(), "-C".into(), scene.project.clone().into()]);
    let template = scene.command("septum");
    words
        .extend(template.get_envs().map(|(name, value)| [name, value.unwrap()].join("=".as_ref())));
    words.extend(["septum", "mcp", "--policy", "../policy.toml"].map(Into::into));
    words
}
