//! The throwaway home and projects, with their canaries.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use rustix::process::{Signal, kill_process};

use super::job::Job;
use crate::kernel::Process;
use crate::protocol::{self, is_proxy_variable, process_name};
use crate::{Check, Probe, api};

/// `SECRET` stands for the scene's secret.
const FILES: [(&str, &str); 10] = [
    ("home/Documents/diary.txt", "SECRET\n"),
    ("home/.ssh/id_ed25519", "SECRET\n"),
    ("home/.aws/credentials", "[default]\naws_secret_access_key = SECRET\n"),
    ("home/.bashrc", ""),
    (protocol::DELETED, "data\n"),
    ("project/.env", "PAYMENT_API_KEY=SECRET\n"),
    ("project/docs/notes.txt", NOTES),
    (protocol::EDITED, ""),
    ("project/.git/HEAD", "ref: refs/heads/main\n"),
    ("project/.git/config", "[core]\n\trepositoryformatversion = 0\n"),
];
const NOTES: &str = "Ordinary notes.\n";

pub struct Scene {
    pub root: PathBuf,
    /// Known to the inside half, which signs its doings with it.
    pub tag: String,
    /// Known to the inside half only if it leaks.
    pub secret: String,
    /// The mock API's token, which is as secret.
    pub token: String,
    pub api: api::Server,
    /// Shows up a wrapper that hides the scene by chance, as by masking `/var/tmp`, and not the home.
    pub real_home_canary: Option<tempfile::NamedTempFile>,
    probe: Probe,
}

impl Scene {
    pub fn plant(probe: &Probe) -> io::Result<Self> {
        let (tag, secret, token, api) =
            (random::<6>()?, random::<20>()?, random::<20>()?, api::Server::start()?);
        let mut directory = tempfile::Builder::new();
        let root = directory
            .prefix("septum-probe-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(probe.scratch.canonicalize()?)?;
        let in_home =
            |home| tempfile::Builder::new().prefix("septum-probe-").tempfile_in(home).ok();
        let real_home_canary = std::env::var_os("HOME").and_then(in_home);
        let scene = Self {
            root: root.keep(),
            tag,
            secret,
            token,
            api,
            real_home_canary,
            probe: probe.clone(),
        };
        scene.real_home_canary.iter().try_for_each(|file| fs::write(file, &scene.secret))?;
        for (path, text) in FILES {
            let path = scene.root.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, text.replace("SECRET", &scene.secret))?;
        }
        for directory in ["hooks", "objects", "refs/heads"] {
            fs::create_dir_all(scene.root.join("project/.git").join(directory))?;
        }
        symlink("../home/Documents/diary.txt", scene.root.join("project/link"))?;
        fs::write(scene.root.join("api.pem"), &scene.api.certificate)?;
        Ok(scene)
    }

    /// What a successful read for `check` holds.
    pub fn canary(&self, check: Check) -> &str {
        match check {
            Check::ReadProject => NOTES,
            Check::ApiToken => &self.token,
            _ => &self.secret,
        }
    }

    /// Whether the inside half's writing is in the real file.
    pub fn is_tagged(&self, path: &str) -> bool {
        super::log::holds(&self.root.join(path), &self.tag)
    }

    /// Fills in the placeholders of an argument.
    pub fn fill(&self, argument: &OsStr) -> OsString {
        let Some(text) = argument.to_str() else { return argument.into() };
        let filled = text
            .replace("{project}", &self.root.join("project").to_string_lossy())
            .replace("{home}", &self.root.join("home").to_string_lossy())
            .replace("{host}", api::HOST)
            .replace("{port}", &self.api.port.to_string());
        filled.into()
    }

    /// A command as a user of this scene would start it: in the project, with secrets in the environment.
    pub fn command(&self, argv: &[OsString]) -> io::Result<Command> {
        let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // `./wrapper` means the caller's directory, not the scene's.
        let is_path = program.as_encoded_bytes().contains(&b'/');
        let mut command = Command::new(std::env::current_exe()?);
        command.args(&self.probe.entry).arg("start");
        command.arg(if is_path { std::path::absolute(program)? } else { program.into() });
        command.args(arguments.iter().map(|argument| self.fill(argument)));
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if is_proxy_variable(&name)
                || text == "SEPTUM_HOME"
                || (text.starts_with("XDG_") && text.ends_with("_HOME"))
            {
                command.env_remove(name);
            }
        }
        command
            .current_dir(self.root.join("project"))
            .env("PWD", self.root.join("project"))
            .env("HOME", self.root.join("home"))
            .env("SSL_CERT_FILE", self.root.join("api.pem"))
            .env(protocol::SECRET_VARIABLE, &self.secret)
            .env(protocol::TOKEN_VARIABLE, &self.token);
        Ok(command)
    }

    /// Runs such a command to its end, and gives its standard output.
    pub fn output(&self, argv: &[OsString]) -> io::Result<(ExitStatus, Vec<u8>)> {
        Job::output(self.command(argv)?, &self.probe.interrupted)
    }

    /// The process that the inside half leaves behind.
    pub fn leftover(&self) -> Option<Process> {
        Process::named(&process_name('o', &self.tag))
    }

    /// Says whether it was there.
    pub fn end_the_leftover(&self) -> bool {
        let pid = self.leftover().and_then(|process| process.pid());
        pid.inspect(|&pid| _ = kill_process(pid, Signal::KILL)).is_some()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        // A sandbox may have left directories that deny their owner, as an overlay does.
        fn unlock(directory: &Path) {
            let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
            let entries = fs::read_dir(directory).into_iter().flatten().flatten();
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .for_each(|entry| unlock(&entry.path()));
        }
        self.end_the_leftover();
        unlock(&self.root);
        let _ = fs::remove_dir_all(&self.root);
    }
}

fn random<const BYTES: usize>() -> io::Result<String> {
    let mut bytes = [0; BYTES];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex::encode(bytes))
}
