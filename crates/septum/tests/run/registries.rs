//! The test suites of real packages, fetched from the registries that this machine is set to use.

use std::process::Command;

use septum_testkit::{Ran, Scene};

/// Fetches as whoever runs the tests, whose tools know the way, and hands the result to the scene.
fn fetched(script: &str) -> Scene {
    let scene = Scene::new();
    let script = format!("{script}; chown -R --reference=.. .");
    Ran::of(Command::new("bash").args(["-ec", &script]).current_dir(&scene.project)).ok();
    scene
}

#[test]
fn an_npm_packages_suite_gives_the_same_result() {
    let scene = fetched(
        "npm pack --silent minimist@1.2.8 | xargs tar --strip-components 1 -xf
        npm pkg delete devDependencies scripts; npm pkg set scripts.test='tape test/*.js'
        npm install --silent --ignore-scripts --no-audit tape@5.9.0",
    );
    let (inside, outside) =
        (scene.septum(&["run", "--", "npm", "test"]), scene.sh("npm --no-update-notifier test"));
    assert_eq!(inside.ok(), outside.ok());
    assert!(inside.out.contains("# pass  153"), "{inside:?}");
}

#[test]
fn a_python_packages_suite_gives_the_same_result() {
    let scene = fetched(
        "/usr/bin/python3 -m venv .venv; .venv/bin/pip -q install pytest==8.3.4 setuptools==75.8.0
        .venv/bin/pip -q download --no-binary six --no-build-isolation --no-deps six==1.17.0
        tar --strip-components 1 -xf six-*.tar.gz",
    );
    let suite = ".venv/bin/pytest -v --tb=no test_six.py | sed 's/ in [0-9.]*s//; s/=//g'";
    let (inside, outside) = (scene.run(suite), scene.sh(suite));
    assert_eq!(inside.ok(), outside.ok());
    assert!(inside.out.matches("PASSED").count() > 150, "{inside:?}");
}
