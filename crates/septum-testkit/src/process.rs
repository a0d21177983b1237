//! A process that a test started, and what came of it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

/// A finished process.
#[derive(Debug)]
pub struct Ran {
    /// 128 plus the signal, if one ended it.
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// A process on pipes. It is killed when dropped, or when it takes far too long.
pub struct Running {
    child: Child,
    out: BufReader<ChildStdout>,
    err: Option<JoinHandle<String>>,
    _alive: Sender<()>,
}

impl Ran {
    /// Runs a command with no input.
    pub fn of(command: &mut Command) -> Self {
        Running::spawn(command).wait()
    }

    /// The output of a process that must have succeeded, without its last line break.
    #[track_caller]
    pub fn ok(&self) -> &str {
        self.exits(0).out.trim_end_matches('\n')
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "\nout: {}\nerr: {}", self.out, self.err);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.err.contains(text), "no {text:?} in\nerr: {}\nout: {}", self.err, self.out);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn json_lines(&self) -> Vec<serde_json::Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let process = pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).unwrap();
        let (alive, dropped) = mpsc::channel();
        thread::spawn(move || {
            if dropped.recv_timeout(crate::PATIENCE) == Err(RecvTimeoutError::Timeout) {
                let _ = pidfd_send_signal(process, Signal::KILL);
            }
        });
        let (out, err) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let err = Some(thread::spawn(move || text(err)));
        Self { child, out: BufReader::new(out), err, _alive: alive }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The next line of output, without its line break.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        if self.out.read_line(&mut line).unwrap() == 0 {
            panic!("the output ended: {:?}", self.wait());
        }
        line.trim_end_matches('\n').to_owned()
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and waits for it and for the rest of its output.
    pub fn wait(&mut self) -> Ran {
        drop(self.child.stdin.take());
        let (out, status) = (text(&mut self.out), self.child.wait().unwrap());
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Ran { code, out, err: self.err.take().map(|err| err.join().unwrap()).unwrap_or_default() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn text(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
