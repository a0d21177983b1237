//! Each mechanism, tried for real in a project and a state directory of the doctor's own.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use septum_jail::{Cgroup, Mount, Plan, Shell, Step};
use septum_run::store::Store;
use serde::Serialize;
use tempfile::TempDir;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    /// `None` where it could not be tried, for lack of another.
    pub ok: Option<bool>,
    pub detail: String,
}

pub struct Findings {
    pub checks: Vec<Check>,
    pub cgroup: bool,
}

struct Bench {
    /// Beneath the real state directory, since its filesystem matters.
    root: TempDir,
    septum: PathBuf,
}

pub fn run(store: &Store) -> Result<Findings> {
    let root = tempfile::Builder::new().prefix("doctor-").tempdir_in(store.root());
    let root = root.with_context(|| format!("cannot write in {}", store.root().display()))?;
    let bench = Bench { root, septum: std::env::current_exe()? };
    fs::create_dir_all(bench.path("project/old"))?;
    fs::create_dir(bench.path("project/.git"))?;
    fs::write(bench.path("project/old/file"), "")?;

    let mut checks = vec![Check::of("namespaces", namespaces()), Check::of("landlock", landlock())];
    type Trial = fn(&Bench) -> Result<String>;
    let trials: [(_, Trial); 6] = [
        ("box", Bench::walls),
        ("stage", Bench::stage),
        ("network", Bench::network),
        ("command rules", Bench::commands),
        ("limits", Bench::limits),
        ("audit", Bench::audit),
    ];
    for (name, trial) in trials {
        checks.push(match checks.iter().take(3).find(|check| check.ok == Some(false)) {
            Some(missing) => Check { name, ok: None, detail: format!("needs {}", missing.name) },
            None => Check::of(name, trial(&bench)),
        });
    }
    Ok(Findings { checks, cgroup: bench.mechanism().is_ok_and(|name| name.starts_with("cgroup")) })
}

impl Check {
    fn of(name: &'static str, result: Result<String>) -> Self {
        let ok = Some(result.is_ok());
        Self { name, ok, detail: result.unwrap_or_else(|error| format!("{error:#}")) }
    }
}

fn namespaces() -> Result<String> {
    let proc = PathBuf::from("root/proc");
    let steps = vec![
        Step::Make { path: proc.clone(), entry: septum_jail::Entry::Dir { mode: 0o755 } },
        Step::Mount { at: proc, mount: Mount::Proc },
    ];
    let rlimits = Default::default();
    let plan = Plan { tmpfs_bytes: 1 << 20, steps, landlock: None, rlimits, processors: None };
    Shell::new()?.build(plan, &Cgroup::None, || ())?;
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    Ok(format!("user, mount, PID, network, IPC and UTS, on Linux {kernel}"))
}

fn landlock() -> Result<String> {
    match septum_jail::landlock_abi() {
        0 | 1 => {
            bail!("Septum needs Linux 5.19 or later, with `landlock` in the `lsm=` boot parameter")
        }
        abi @ 2..9 => Ok(format!(
            "version {abi}. Before version 9, a live run can reach a socket that the host opens\n\
             in the project, for the moment until Septum covers it"
        )),
        abi => Ok(format!("version {abi}")),
    }
}

impl Bench {
    fn walls(&self) -> Result<String> {
        succeeded(self.trial(&[], &["walls"])?)?;
        Ok("fresh root, seccomp allow list, no capabilities, own terminals".into())
    }

    fn stage(&self) -> Result<String> {
        succeeded(self.trial(&["--hold"], &["stage"])?)?;
        ensure!(fs::read(self.path("project/old/file"))?.is_empty(), "a write went past the stage");
        succeeded(self.septum(&["apply", "--yes"])?)?;
        ensure!(
            fs::read(self.path("project/new/file"))? == b"changed",
            "the change was not applied"
        );
        succeeded(self.septum(&["undo", "--yes"])?)?;
        ensure!(self.path("project/old/file").exists(), "the change was not undone");
        Ok("overlay, directory renames, apply and undo".into())
    }

    fn network(&self) -> Result<String> {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        server.set_nonblocking(true)?;
        let port = server.local_addr()?.port().to_string();
        let reached = self.trial(&[], &["connect", &port])?.status.success();
        ensure!(
            !reached && server.accept().is_err(),
            "the box reached a port that was not granted"
        );
        succeeded(
            self.trial(&["--allow-net", &format!("localhost:{port}")], &["connect", &port])?,
        )?;
        Ok("closed, and open to a granted port".into())
    }

    fn commands(&self) -> Result<String> {
        let program = self.septum.file_name().unwrap_or_default().to_string_lossy();
        let deny = toml::Value::from(format!("{program} trial walls"));
        fs::write(self.path("rules.toml"), format!("version = 1\ncommands.deny = [{deny}]"))?;
        succeeded(self.trial(&["--policy", "../rules.toml"], &["command"])?)?;
        let log = succeeded(self.septum(&["log", "--json"])?)?;
        ensure!(
            !log.contains("\"notice\""),
            "ptrace is refused, so rules see only what a process asks to run. \
             Set the sysctl kernel.yama.ptrace_scope to 0 or 1"
        );
        Ok("judged by what the kernel really loads".into())
    }

    fn limits(&self) -> Result<String> {
        let hog = self.trial(&["--memory", "64MiB"], &["memory"])?;
        let said = String::from_utf8_lossy(&hog.stderr);
        ensure!(said.contains("memory limit"), "256 MiB passed a limit of 64 MiB. {said}");
        Ok(format!("a memory hog was stopped by {}", self.mechanism()?))
    }

    fn audit(&self) -> Result<String> {
        succeeded(self.septum(&["audit", "verify"])?)?;
        Ok("written, signed and verified".into())
    }

    /// What held the limits of the latest trial.
    fn mechanism(&self) -> Result<String> {
        let run = Store::at(&self.path("state"))?.resolve(None, &self.path("project"))?;
        run.meta().limits.context("the run did not start")
    }

    fn trial(&self, options: &[&str], trial: &[&str]) -> Result<Output> {
        let septum = self.septum.to_str().context("the path of this program is not UTF-8")?;
        let run = ["run", "--timeout", "60s", "--read", septum];
        self.septum(&[&run, options, &["--", septum, "trial"], trial].concat())
    }

    fn septum(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = Command::new(&self.septum);
        command.env("SEPTUM_HOME", self.path("state")).env("XDG_CONFIG_HOME", self.path("config"));
        Ok(command
            .args(arguments)
            .current_dir(self.path("project"))
            .stdin(Stdio::null())
            .output()?)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }
}

fn succeeded(output: Output) -> Result<String> {
    let said = String::from_utf8_lossy(&output.stderr).replace("septum: error: ", "");
    ensure!(output.status.success(), "{} ({})", said.trim(), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
