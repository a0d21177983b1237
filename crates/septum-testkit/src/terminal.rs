//! A person at a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::fchown;
use std::process::{Child, Command};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

/// An interactive `bash` whose prompt is [`Self::PROMPT`].
pub struct Terminal {
    master: File,
    shell: Child,
    /// What was shown and not yet expected.
    unread: String,
}

impl Terminal {
    pub const PROMPT: &str = "host> ";

    pub(crate) fn open(mut setsid: Command, user: Option<u32>) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        let inner = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        fchown(&inner, user, user).unwrap();
        setsid.args(["--ctty", "env", "--default-signal", "bash", "--norc", "--noediting", "-i"]);
        setsid.env("PS1", Self::PROMPT).env("TERM", "xterm").env("HISTFILE", "");
        let stream = || inner.try_clone().unwrap();
        let shell = setsid.stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
        let mut terminal = Self { master: master.into(), shell, unread: String::new() };
        terminal.resize(24, 80);
        terminal.expect(Self::PROMPT);
        terminal
    }

    pub fn send(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, and waits for its echo.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.send(&format!("{line}\r"));
        self.expect(&format!("{line}\r\n"));
    }

    /// Waits until `text` is shown, and gives what came before it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let started = Instant::now();
        loop {
            if let Some((before, after)) = self.unread.split_once(text) {
                let before = before.to_owned();
                self.unread = after.to_owned();
                return before;
            }
            assert!(started.elapsed() < crate::PATIENCE / 4, "no {text:?} in {:?}", self.unread);
            let (mut bytes, second) = ([0; 4096], Timespec { tv_sec: 1, tv_nsec: 0 });
            if poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&second)) == Ok(1) {
                let count = self.master.read(&mut bytes).unwrap_or(0);
                assert!(count > 0, "closed with no {text:?} in {:?}", self.unread);
                self.unread += &String::from_utf8_lossy(&bytes[..count]);
            }
        }
    }

    /// Waits for the prompt, and asks the shell for the last exit status.
    #[track_caller]
    pub fn status(&mut self) -> i32 {
        self.expect(Self::PROMPT);
        self.enter("echo $?");
        self.expect(Self::PROMPT).trim().parse().unwrap()
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.master, size).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.shell.kill().and_then(|()| self.shell.wait());
    }
}
