//! A project with a failing test, and a model provider in a network namespace with no way out.

use std::process::Command;

use septum_testkit::{Ran, Running, Scene};
use serde_json::Value;

use crate::Agent;

pub const KEY: &str = "sk-fake-key-of-the-agent-tests-0123456789";

/// All of them lead to `model.py`.
const HOSTS: &str = "api.anthropic.com platform.claude.com api.openai.com auth.openai.com chatgpt.com \
    generativelanguage.googleapis.com oauth2.googleapis.com www.googleapis.com cloudcode-pa.googleapis.com raw.githubusercontent.com gateway.test other.test";

const SERVE: &str = r#"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up
    certify() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" "${@:2}"; }
    certify ca
    certify server -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext "subjectAltName=DNS:localhost,DNS:${0// /,DNS:}"
    exec python3 model.py"#;

pub struct Provider {
    _server: Running,
    pub scene: Scene,
}

impl Provider {
    /// The scene gets the command `online`, which runs its arguments where the provider is.
    pub fn new(agents: &[&Agent]) -> Self {
        let scene = Scene::new();
        scene.write("calc.py", "def add(a, b):\n    return a - b\n");
        scene.write(
            "test.py",
            "from calc import add\nassert add(2, 3) == 5\nprint('passed:', 6 * 7)\n",
        );
        scene.write(".gitignore", "__pycache__\n.aider*\n");
        scene.sh("git init -q; git add .; git commit -qm first").ok();
        agents.iter().for_each(|agent| agent.install(&scene));

        let pins: String =
            HOSTS.split(' ').map(|host| format!("'{host}' = '127.0.0.1'\n")).collect();
        scene.write("../.config/septum/config.toml", format!("[network.resolve]\n{pins}"));
        let directory = scene.root.join("provider");
        scene.write(directory.join("model.py"), include_str!("model.py"));
        scene.write(directory.join("script.json"), "[]");
        let mut unshare = scene.command("unshare");
        unshare.args(["--map-current-user", "--keep-caps", "--net", "bash", "-ec", SERVE, HOSTS]);
        let mut server = Running::spawn(unshare.current_dir(&directory));
        assert_eq!(server.line(), "ready");

        let online = format!(
            "#!/bin/sh\nexport PATH=$HOME/.local/bin:$PATH SSL_CERT_FILE={}/ca.pem\n\
             exec nsenter --target {} --user --net --preserve-credentials env \"$@\"",
            directory.display(),
            server.pid()
        );
        scene.program(scene.root.join("bin/online"), &online);
        Self { _server: server, scene }
    }

    pub fn script(&self, steps: Value) {
        self.scene.write(self.scene.root.join("provider/script.json"), steps.to_string());
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.scene.command("online");
        command.args(["bash", "-ec", line]);
        command
    }

    /// Runs a line of shell on the host, within reach of the provider.
    pub fn sh(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    /// The requests that have arrived: `path`, `headers`, `body`, and the body's tool `results`.
    pub fn seen(&self) -> Vec<Value> {
        let log = self.scene.read(self.scene.root.join("provider/seen.jsonl")).unwrap_or_default();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What the agent reported of each step of the script.
    pub fn results(&self) -> Vec<String> {
        let seen = self.seen();
        let all = seen.iter().filter_map(|request| request["results"].as_array());
        all.max_by_key(|results| results.len())
            .into_iter()
            .flatten()
            .map(Value::to_string)
            .collect()
    }

    /// The resources that `septum why` lists.
    pub fn denied(&self) -> Vec<String> {
        let why = self.scene.septum(&["why", "--json"]).json();
        let requests = why.as_array().unwrap().iter().filter(|denial| denial["event"] != "syscall");
        requests.map(|denial| denial["resource"].as_str().unwrap().to_owned()).collect()
    }
}
