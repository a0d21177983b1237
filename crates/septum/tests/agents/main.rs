//! The real agents under their profiles, against a scripted model.
#![allow(clippy::unwrap_used)]

mod harness;
mod headless;
mod logins;
mod profiles;
mod provider;
mod state;
mod terminal;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use septum_testkit::{Ran, Scene};

struct Agent {
    name: &'static str,
    /// In npm's or pip's spelling.
    package: &'static str,
    /// The variable that holds its API key.
    key: &'static str,
    /// The arguments for one task, with no questions.
    headless: &'static str,
}

const CLAUDE: Agent = Agent {
    name: "claude",
    package: "@anthropic-ai/claude-code@2.1.358",
    key: "ANTHROPIC_API_KEY",
    headless: "--dangerously-skip-permissions -p 'Fix the test'",
};
const CODEX: Agent = Agent {
    name: "codex",
    package: "@openai/codex@0.177.4",
    key: "OPENAI_API_KEY",
    headless: "exec 'Fix the test'",
};
const GEMINI: Agent = Agent {
    name: "gemini",
    package: "@google/gemini-cli@0.72.0",
    key: "GEMINI_API_KEY",
    headless: "--yolo --skip-trust --model gemini-2.5-flash -p 'Fix the test'",
};
const OPENCODE: Agent = Agent {
    name: "opencode",
    package: "opencode-ai@1.19.5",
    key: "ANTHROPIC_API_KEY",
    headless: "run --auto 'Fix the test'",
};
const AIDER: Agent = Agent {
    name: "aider",
    package: "aider-chat==0.86.2",
    key: "OPENAI_API_KEY",
    headless: "--yes-always --auto-test --test-cmd 'python3 test.py' --message 'Fix the test' calc.py",
};

const NPM: &str = r#"npm install --global --silent --prefix . "$0""#;
const PIP: &str = r#"/usr/bin/python3 -m venv installer; installer/bin/pip -q install --target lib/python "$0"; mkdir -p bin
    printf '#!/bin/sh\nPYTHONPATH=~/.local/lib/python exec /usr/bin/python3 -m aider "$@"' > bin/aider; chmod +x bin/aider"#;

impl Agent {
    /// Puts it in the scene's `~/.local`, from a cache that its registry fills once.
    fn install(&self, scene: &Scene) {
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agents").join(self.name);
        fs::create_dir_all(&cache).unwrap();
        let turn = File::open(&cache).unwrap();
        turn.lock().unwrap();
        let sh = |script: &str, word: &Path| {
            Ran::of(Command::new("bash").args(["-ec", script]).arg(word).current_dir(&cache))
                .exits(0);
        };
        if fs::read_to_string(cache.join("installed")).ok().as_deref() != Some(self.package) {
            let installer = if self.package.contains("==") { PIP } else { NPM };
            sh(&format!("rm -rf ./*; {installer}"), self.package.as_ref());
            fs::write(cache.join("installed"), self.package).unwrap();
        }
        scene.sh("mkdir -p ~/.local").ok();
        sh(r#"cp -PRl bin lib "$0" || cp -PRf bin lib "$0""#, &scene.home.join(".local"));
    }

    /// A line of shell that starts it under `septum run`, for a person who has an API key.
    fn run(&self, options: &str, arguments: &str) -> String {
        format!("{}={} septum run {options} -- {} {arguments}", self.key, provider::KEY, self.name)
    }
}
