//! A run that belongs to the calling program.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::error::{At, Error, Result};
use crate::store::{RunDir, Store};
use crate::{Client, Ending, Launch, Output};

/// How a [`Sandbox`] is to start.
#[derive(Clone, Debug)]
pub struct Builder {
    directory: PathBuf,
    program: PathBuf,
    state: Option<PathBuf>,
    options: Vec<OsString>,
}

/// A run that stays up. It can be shared between threads, and its commands run side by side.
///
/// Its supervisor is a `septum` process of its own, since a box cannot be built safely from a
/// program with threads. If this value is dropped without [`Self::stop`], or the program dies, the
/// run ends and its changes are held.
pub struct Sandbox {
    run: RunDir,
    supervisor: Child,
}

impl Builder {
    /// Any options of `septum start`, such as `["--allow-net", "api.example.com"]`.
    pub fn options(mut self, options: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.options.extend(options.into_iter().map(Into::into));
        self
    }

    /// The `septum` binary, where it is not on `PATH`.
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..self }
    }

    /// The state directory, in place of `SEPTUM_HOME`.
    pub fn state(self, state: impl Into<PathBuf>) -> Self {
        Self { state: Some(state.into()), ..self }
    }

    /// Returns once the box is ready. Septum's remarks on the way go to standard error.
    pub fn start(self) -> Result<Sandbox> {
        let store = self.state.as_deref().map_or_else(Store::open, Store::at)?;
        let directory = self.directory.canonicalize().at("enter", &self.directory)?;
        let mut supervisor = Command::new(&self.program)
            .args(["supervise", "--until-input-ends"])
            .args(self.options)
            .current_dir(directory)
            .env("SEPTUM_HOME", store.root())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .at("start", &self.program)?;
        // The supervisor closes both streams when it is ready, or has failed.
        let (mut remarks, mut id) = (String::new(), String::new());
        let _ = supervisor.stderr.take().map(|mut stream| stream.read_to_string(&mut remarks));
        let _ = supervisor.stdout.take().map(|stream| BufReader::new(stream).read_line(&mut id));
        if id.is_empty() {
            let _ = supervisor.wait();
            return Err(Error::Refused(remarks.trim().replace("septum: error: ", "")));
        }
        eprint!("{remarks}");
        Ok(Sandbox { run: store.get(id.trim_end())?, supervisor })
    }
}

impl Sandbox {
    /// For the project that `directory` is in.
    pub fn builder(directory: impl Into<PathBuf>) -> Builder {
        let (directory, program) = (directory.into(), "septum".into());
        Builder { directory, program, state: None, options: Vec::new() }
    }

    /// What `septum diff`, `log` and the other commands know the run by.
    pub fn id(&self) -> &str {
        self.run.id()
    }

    /// Runs a command with no input, and collects what it prints.
    pub fn output(&self, launch: Launch) -> Result<Output> {
        self.client()?.output(launch)
    }

    /// A connection for all else: commands with streams, leases, approvals, pausing and steps.
    pub fn client(&self) -> Result<Client> {
        Client::connect(&self.run)
    }

    /// Ends the run through the gate.
    pub fn stop(self) -> Result<Ending> {
        self.client()?.stop()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the supervisor's input first.
        let _ = self.supervisor.wait();
    }
}
