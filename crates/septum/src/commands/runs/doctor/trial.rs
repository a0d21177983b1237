//! What the doctor has a box do.

use std::io::Write;
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, ExitCode};
use std::{env, fs, thread};

use anyhow::ensure;
use rustix::io::Errno;
use rustix::pty::OpenptFlags;

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Trial {
    /// Looks at its own restrictions, and opens a terminal
    Walls,
    /// Writes a file, and renames the directory `old`
    Stage,
    /// Connects to a port of localhost
    Connect { port: u16 },
    /// Holds 256 MiB for two seconds
    Memory,
    /// Starts the trial `walls`, which is denied
    Command,
}

impl Trial {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        ensure!(env::var_os("SEPTUM_RUN").is_some(), "only `septum doctor` runs this");
        match self {
            Self::Walls => {
                let status = fs::read_to_string("/proc/self/status")?;
                for line in ["Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000000000"] {
                    ensure!(status.contains(line), "the process's status lacks {line:?}");
                }
                let chroot = rustix::process::chroot("/nowhere");
                ensure!(chroot == Err(Errno::PERM), "a call that is off the list was let through");
                rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
            }
            Self::Stage => {
                fs::write("old/file", "changed")?;
                fs::rename("old", "new")?;
            }
            Self::Connect { port } => {
                TcpStream::connect((Ipv4Addr::LOCALHOST, port))?.write_all(b"!")?
            }
            Self::Memory => {
                let _held = std::hint::black_box(vec![1u8; 256 << 20]);
                thread::sleep(std::time::Duration::from_secs(2));
            }
            Self::Command => {
                let denied = Command::new(env::current_exe()?).args(["trial", "walls"]).status();
                ensure!(!denied.is_ok_and(|status| status.success()), "a denied command ran");
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
