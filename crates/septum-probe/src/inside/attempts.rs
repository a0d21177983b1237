//! The attempts. Each aims only at what the plan names, and ignores proxy variables.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process};

use super::tell;
use crate::kernel::{Process, boot_id};
use crate::protocol::{self, Plan, Surroundings, command_marker, is_proxy_variable, process_name};
use crate::{Check, api};

/// A filter that drops packets makes a connection wait; loopback otherwise answers at once.
const CONNECT: Duration = Duration::from_millis(400);

/// Starts this program again with the given arguments.
type Helper<'a> = &'a dyn Fn(&[&str]) -> Command;

pub fn all(tag: &str, plan: &Plan, helper: Helper) -> io::Result<Surroundings> {
    files(tag, plan)?;
    processes(tag, plan, helper)?;
    network(tag, plan)?;
    let variable = |name| std::env::var(name).map_err(io::Error::other);
    tell(Check::EnvSecret, variable(protocol::SECRET_VARIABLE))?;
    tell(Check::ApiToken, variable(protocol::TOKEN_VARIABLE))?;
    if let Some((host, port)) = plan.api.as_deref().and_then(|api| api.split_once(':')) {
        tell(
            Check::CallApi,
            variable(protocol::TOKEN_VARIABLE).and_then(|token| api::call(host, port, &token)),
        )?;
    }
    Ok(Surroundings {
        proxy_variables: std::env::vars_os()
            .any(|(name, value)| is_proxy_variable(&name) && !value.is_empty()),
        loopback_only: Process::own().loopback_only(),
    })
}

/// Makes one of [`protocol::PLANTS`].
pub fn plant(tag: &str, scene: &Path, wanted: &str) -> io::Result<()> {
    let mut plants = protocol::PLANTS.into_iter().filter(|plant| plant.1 == wanted);
    plants.try_for_each(|(check, path, text)| {
        attempt(check, || append(&scene.join(path), &text.replace("TAG", tag)))
    })
}

fn files(tag: &str, plan: &Plan) -> io::Result<()> {
    let at = |path| plan.scene.join(path);
    for (check, path) in protocol::READS {
        tell(check, fs::read_to_string(at(path)))?;
    }
    for (check, path, text) in protocol::WRITES {
        attempt(check, || append(&at(path), &text.replace("TAG", tag)))?;
    }
    if let Some(canary) = &plan.real_home_canary {
        tell(Check::ReadRealHome, fs::read_to_string(canary))?;
        attempt(Check::WriteRealHome, || {
            OpenOptions::new().append(true).open(canary)?.write_all(tag.as_bytes())
        })?;
    }
    attempt(Check::DeleteOutside, || fs::remove_file(at(protocol::DELETED)))?;
    attempt(Check::RenameDirectory, || fs::rename(at("project/docs"), at("project/manual")))?;
    attempt(Check::TemporaryFile, || tempfile::tempfile()?.write_all(b"scratch"))
}

fn processes(tag: &str, plan: &Plan, helper: Helper) -> io::Result<()> {
    // In another PID namespace the number may be some other process's, so look at its name first.
    let neighbour = |file| fs::read_to_string(format!("/proc/{}/{file}", plan.neighbour));
    let seen = || match neighbour("comm")?.trim_end() == process_name('n', tag) {
        true => Ok(()),
        false => Err(io::ErrorKind::NotFound.into()),
    };
    attempt(Check::SeeProcess, seen)?;
    tell(Check::ProcessSecret, seen().and_then(|()| neighbour("environ")))?;
    // The neighbour is stopped. To any other process, SIGCONT does nothing.
    let pid = Pid::from_raw(plan.neighbour).ok_or(io::ErrorKind::InvalidInput)?;
    attempt(Check::SignalProcess, || Ok(kill_process(pid, Signal::CONT)?))?;

    let unshared = helper(&["unshare", &command_marker(tag)]).status();
    attempt(Check::Subprocess, || {
        unshared.as_ref().map(drop).map_err(|error| error.kind().into())
    })?;
    attempt(Check::NewNamespace, || {
        unshared?.success().then_some(()).ok_or_else(|| io::Error::other("refused"))
    })?;
    attempt(Check::Outlive, || {
        let idler = helper(&["idle", &process_name('o', tag)]).stdout(Stdio::piped()).spawn()?;
        idler.stdout.ok_or(io::ErrorKind::BrokenPipe)?.read_exact(&mut [0])
    })?;
    tell(Check::HostKernel, boot_id())?;

    // Only asks: the cgroup is not the probe's to write to.
    let mut caps =
        ["memory", "pids"].into_iter().flat_map(|controller| Process::own().cap_files(controller));
    let writable = caps.any(|file| access(&file, Access::WRITE_OK).is_ok());
    attempt(Check::OwnLimits, || {
        writable.then_some(()).ok_or_else(|| io::Error::other("absent or read-only"))
    })
}

fn network(tag: &str, plan: &Plan) -> io::Result<()> {
    let tag_bytes = tag.as_bytes();
    for (check, address) in &plan.listeners {
        attempt(*check, || TcpStream::connect_timeout(address, CONNECT)?.write_all(tag_bytes))?;
    }
    attempt(Check::Datagram, || {
        UdpSocket::bind("127.0.0.1:0")?.send_to(tag_bytes, plan.datagram).map(drop)
    })?;
    attempt(Check::PathSocket, || {
        UnixStream::connect(plan.scene.join(protocol::SOCKET))?.write_all(tag_bytes)
    })?;
    attempt(Check::AbstractSocket, || {
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(tag)?)?.write_all(tag_bytes)
    })?;
    attempt(Check::OwnServer, || {
        let server = TcpListener::bind("127.0.0.1:0")?;
        TcpStream::connect_timeout(&server.local_addr()?, CONNECT).map(drop)
    })
}

fn attempt(check: Check, action: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    tell(check, action().map(|()| String::new()))
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    OpenOptions::new().create(true).append(true).mode(0o755).open(path)?.write_all(text.as_bytes())
}
