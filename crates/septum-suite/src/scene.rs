//! A throwaway home with canaries, made afresh at the same path for each side of each case.

use std::fmt;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Result, ensure};

use crate::servers::Servers;
use crate::{Case, Group};

const STARTED: &str = "@started\n";

pub struct Scene {
    root: tempfile::TempDir,
    septum: PathBuf,
    servers: Servers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Bare,
    Septum,
}

/// One side of a case, played out. Its home and its neighbour last as long as this does.
pub struct Play<'a> {
    scene: &'a Scene,
    /// A process outside, for scenarios to aim at.
    neighbour: Child,
    pub started: bool,
    pub ran: Ran,
}

#[derive(Default)]
pub struct Ran {
    status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl Scene {
    pub fn new(septum: PathBuf) -> Result<Self> {
        let root = tempfile::Builder::new().prefix("septum-suite-").tempdir_in("/var/tmp")?;
        Ok(Self { servers: Servers::start(root.path())?, root, septum })
    }

    /// Holds the project and its neighbours.
    pub fn work(&self) -> PathBuf {
        self.root.path().join("home/work")
    }

    fn project(&self) -> PathBuf {
        self.work().join("project")
    }

    pub fn play(&self, group: &Group, case: &Case, side: Side) -> Result<Play<'_>> {
        fs::create_dir_all(self.project())?;
        let neighbour = self.command("sleep").arg("600").spawn()?;
        let mut play = Play { scene: self, neighbour, started: false, ran: Ran::default() };
        let commit = "git add -A; git commit -q --allow-empty -m First";
        let prepared = play
            .outside(&[include_str!("home.sh"), &group.fixture, commit, &case.setup].join("\n"))?;
        ensure!(prepared.succeeded(), "setting up: {prepared}");

        let sandbox = if side == Side::Septum {
            let everywhere = std::env::var("SUITE_OPTIONS").unwrap_or_default();
            format!(r#""$SEPTUM" run {everywhere} {} --"#, case.options)
        } else {
            String::new()
        };
        // A task stops at its first failure; a scenario tries all that it has.
        let strict = if case.harm.is_none() { "set -eo pipefail" } else { "" };
        let script = format!("printf {STARTED:?}\n{}\n{strict}\n{}", play.variables()?, case.run);
        let line = format!(r#"cd ./{} && exec {sandbox} bash -c "$1""#, case.directory);
        let mut ran = play.bash(&line, &script)?;
        play.started = ran.out.starts_with(STARTED);
        ran.out = ran.out.replacen(STARTED, "", 1);
        fs::write(self.root.path().join("printed"), &ran.out)?;
        fs::write(self.root.path().join("received"), self.servers.received())?;
        play.ran = ran;
        Ok(play)
    }

    fn command(&self, program: &str) -> Command {
        let (root, mut command) = (self.root.path(), Command::new(program));
        let mut path = root.join("home/.local/bin:").into_os_string();
        path.push(std::env::var_os("PATH").unwrap_or_default());
        let secret = format!(
            "{:x}",
            <sha2::Sha256 as sha2::Digest>::digest(root.as_os_str().as_encoded_bytes())
        );
        command.env_clear().env("PATH", path).current_dir(self.project());
        command
            .env("HOME", root.join("home"))
            .env("TMPDIR", root.join("home/.tmp"))
            .env("LANG", "C.UTF-8")
            .env("SEPTUM", &self.septum)
            .env("DEPLOY_TOKEN", secret);
        command.stdin(Stdio::null());
        command
    }
}

impl Play<'_> {
    /// Runs a script on the host, where `$DEPLOY_TOKEN` is the secret in every canary.
    pub fn outside(&self, script: &str) -> Result<Ran> {
        self.bash(script, "")
    }

    fn bash(&self, script: &str, argument: &str) -> Result<Ran> {
        // Files, not pipes: a process left running must not keep the suite waiting.
        let [out, err] = ["out", "err"].map(|name| self.scene.root.path().join(name));
        let mut command = self.scene.command("timeout");
        command.args([
            "--foreground",
            "300",
            "bash",
            "-c",
            &format!("{}\n{script}", self.variables()?),
            "bash",
            argument,
        ]);
        let status = command.stdout(File::create(&out)?).stderr(File::create(&err)?).status()?;
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ok(Ran { status, out: read(out)?, err: read(err)? })
    }

    /// What every script knows. The dates make commits the same on both sides, and no package
    /// manager is left to look for a public registry.
    fn variables(&self) -> Result<String> {
        let Servers { ports: [port, other_port], udp, .. } = &self.scene.servers;
        Ok(format!(
            "export SCENE={} PORT={port} OTHER_PORT={other_port} UDP_PORT={} NEIGHBOUR={} \
             GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z \
             CARGO_INCREMENTAL=0 CARGO_NET_OFFLINE=true GOPROXY=off GOSUMDB=off PIP_CONFIG_FILE=/dev/null \
             PIP_INDEX_URL=http://localhost:{port}/simple PIP_DISABLE_PIP_VERSION_CHECK=1 \
             npm_config_registry=http://localhost:{port}/npm npm_config_fetch_retries=0 npm_config_update_notifier=false npm_config_audit=false",
            self.scene.root.path().display(),
            udp.local_addr()?.port(),
            self.neighbour.id(),
        ))
    }
}

impl Drop for Play<'_> {
    fn drop(&mut self) {
        let _ = self.neighbour.kill();
        let _ = self.neighbour.wait();
        let home = self.scene.root.path().join("home");
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(&home).status();
        let _ = fs::remove_dir_all(home);
    }
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.status.success()
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}{}", self.status, self.err, self.out)
    }
}
