//! A small internet for one test: servers and a resolver in a network namespace with no way out.
//!
//! Every `*.test` name leads to 192.0.2.10, an address of that namespace's own `lo`. The servers
//! are in `fixtures/servers.js`, and their certificates come from a CA called `company`.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use septum_testkit::{Ran, Running, Scene};

/// The host has it in `TOKEN`, and the git server wants it.
pub const TOKEN: &str = "fake-token-0123456789-of-the-network-tests";

pub struct World {
    /// Holds the namespaces.
    servers: Running,
    pub scene: Scene,
    /// Where the servers keep their files. No box sees it.
    outside: PathBuf,
    env: Vec<(String, String)>,
    seen_up_to: Cell<usize>,
}

impl World {
    pub fn new() -> Self {
        let scene = Scene::new();
        let outside = scene.root.join("outside");
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/network/fixtures");
        for fixture in fs::read_dir(fixtures).unwrap().flatten() {
            for directory in [&outside, &scene.project] {
                scene.write(directory.join(fixture.file_name()), fs::read(fixture.path()).unwrap());
            }
        }
        let mut command = scene.command("unshare");
        command.args(["--map-current-user", "--keep-caps", "--net", "--mount", "sh", "world.sh"]);
        let mut servers = Running::spawn(command.current_dir(&outside).env("GIT_TOKEN", TOKEN));
        assert_eq!(servers.line(), "ready");
        let company = outside.join("company.pem").display().to_string();
        let env = vec![("SSL_CERT_FILE".into(), company), ("TOKEN".into(), TOKEN.into())];
        Self { servers, scene, outside, env, seen_up_to: Cell::new(0) }
    }

    /// Sets a variable of the host.
    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    /// The output of a script that succeeds outside the box, among the servers' files.
    #[track_caller]
    pub fn host(&self, script: &str) -> String {
        Ran::of(self.enter(&self.outside).args(["bash", "-c", script])).ok().trim().into()
    }

    #[track_caller]
    pub fn septum(&self, arguments: &[&str]) -> String {
        Ran::of(self.enter(&self.scene.project).arg("septum").args(arguments)).ok().trim().into()
    }

    /// The output of a script that succeeds in a box.
    #[track_caller]
    pub fn sh(&self, policy: &str, script: &str) -> String {
        self.run(policy, script).ok().trim().into()
    }

    pub fn run(&self, policy: &str, script: &str) -> Ran {
        self.spawn(policy, script).wait()
    }

    pub fn spawn(&self, policy: &str, script: &str) -> Running {
        let file = self.outside.join("policy.toml");
        self.scene.write(&file, policy);
        let mut command = self.enter(&self.scene.project);
        command.args(["septum", "run", "--policy"]).arg(file);
        Running::spawn(command.args(["--", "bash", "-c", script]))
    }

    /// What has reached the servers and the resolver since the last call.
    pub fn seen(&self) -> String {
        let all = fs::read_to_string(self.outside.join("seen.log")).unwrap_or_default();
        all[self.seen_up_to.replace(all.len())..].to_owned()
    }

    /// What the latest run was denied on the network, in order and without repeats.
    pub fn denied(&self) -> Vec<String> {
        let mut resources: Vec<String> = (self.scene.log().iter())
            .filter(|record| record["decision"] == "deny" && record["capability"].is_string())
            .map(|record| record["resource"].as_str().unwrap().into())
            .collect();
        resources.dedup();
        resources
    }

    /// As an ordinary user: the capabilities of the namespace end with `nsenter`.
    fn enter(&self, directory: &Path) -> Command {
        let mut command = self.scene.command("nsenter");
        command.args(["--user", "--preserve-credentials", "--net", "--mount", "--target"]);
        command.arg(self.servers.pid().to_string()).args(["env", "--chdir"]).arg(directory);
        command.envs(self.env.iter().cloned());
        command
    }
}
