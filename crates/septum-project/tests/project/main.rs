//! The crate against real trees, which the real git makes.
#![allow(clippy::unwrap_used)]

mod discovery;
mod git;
mod home;
mod protection;
mod survey;

use std::path::{Path, PathBuf};
use std::process::Command;

use septum_policy::PathSet;
use septum_project::{Survey, SurveyOptions};

/// A throwaway home with a project in it.
struct World {
    _dir: tempfile::TempDir,
    home: PathBuf,
    root: PathBuf,
    state: PathBuf,
}

impl World {
    /// Runs `script` in an empty project.
    fn new(script: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let base = dir.path().canonicalize().unwrap();
        let home = base.join("home");
        let world = Self { _dir: dir, root: home.join("app"), home, state: base.join("state") };
        std::fs::create_dir_all(&world.root).unwrap();
        world.sh(script);
        world
    }

    /// Runs `script` in a repository with one commit.
    fn repository(script: &str) -> Self {
        Self::new(&format!(
            "git init -qb main; echo one > file; git add .; git commit -qm one\n{script}"
        ))
    }

    /// `put PATH TEXT` writes a file and its directories.
    fn shell(&self, script: &str) -> Command {
        let prelude = r#"put() { mkdir -p "$(dirname "$1")"; printf '%b\n' "$2" > "$1"; }
            git() { command git -c user.name=T -c user.email=t@example.com -c protocol.file.allow=always -c gc.autoDetach=false "$@"; }"#;
        let mut shell = Command::new("sh");
        shell.arg("-ec").arg(format!("{prelude}\n{script}")).current_dir(&self.root).env_clear();
        shell
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", &self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        shell
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn survey(&self) -> Survey {
        self.survey_of(&self.root, &[])
    }

    fn survey_of(&self, root: &Path, hide: &[&str]) -> Survey {
        let hide: PathSet = hide.iter().map(|pattern| pattern.parse().unwrap()).collect();
        let owner = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        septum_project::survey(root, &SurveyOptions { state_dir: &self.state, hide: &hide, owner })
            .unwrap()
    }
}

fn names<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<&'a str> {
    paths.into_iter().map(|path| path.to_str().unwrap()).collect()
}
