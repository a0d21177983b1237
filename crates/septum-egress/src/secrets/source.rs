//! Gets a secret's value on the host. No message here ever holds any of it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use septum_policy::SecretSource;

use crate::egress::HostEnv;

const LONGEST: u64 = 16 * 1024;
const COMMAND_TIME: Duration = Duration::from_secs(60);

/// `None` for a command.
pub fn read(source: &SecretSource, host_env: &HostEnv) -> Result<Option<String>, String> {
    let bytes = match source {
        SecretSource::Command { .. } => return Ok(None),
        SecretSource::Env(name) => {
            host_env(name).ok_or_else(|| format!("the variable {name} is not set"))?.into_vec()
        }
        SecretSource::File(path) => File::open(path)
            .and_then(bounded)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?,
    };
    tidy(bytes).map(Some)
}

/// A command's output, and the last line of its standard error.
pub fn run(argv: &[String]) -> (Result<String, String>, Option<String>) {
    // Not a pipe, which an agent that the command leaves behind would keep open.
    let errors = memfd_create("stderr", MemfdFlags::CLOEXEC).map(File::from).ok();
    let shared = errors.as_ref().and_then(|file| file.try_clone().ok());
    let output = output_of(argv, shared.map_or_else(Stdio::null, Stdio::from));
    (output, errors.as_ref().and_then(last_line))
}

fn last_line(file: &File) -> Option<String> {
    let mut tail = [0; 1024];
    let start = file.metadata().ok()?.len().saturating_sub(tail.len() as u64);
    let length = file.read_at(&mut tail, start).ok()?;
    String::from_utf8_lossy(&tail[..length]).trim().lines().next_back().map(str::to_owned)
}

/// Runs in `/`, where nothing of the project can steer it, and away from the workload's terminal.
fn output_of(argv: &[String], errors: Stdio) -> Result<String, String> {
    let (program, arguments) = argv.split_first().ok_or("its command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors);
    let mut child = command.spawn().map_err(|error| format!("cannot start {program}: {error}"))?;

    let (group, (done, ended)) = (Pid::from_child(&child), mpsc::channel());
    std::thread::spawn(move || {
        let output = child.stdout.take().map_or(Ok(Vec::new()), bounded);
        done.send(child.wait().and_then(|status| Ok((status, output?))))
    });
    match ended.recv_timeout(COMMAND_TIME) {
        Ok(Ok((status, output))) if status.success() => tidy(output),
        Ok(Ok((status, _))) => Err(format!("{program} failed ({status})")),
        Ok(Err(error)) => Err(format!("cannot read the output of {program}: {error}")),
        Err(_) => {
            let _ = kill_process_group(group, Signal::KILL);
            Err(format!("{program} gave no answer within {} s", COMMAND_TIME.as_secs()))
        }
    }
}

fn bounded(from: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(LONGEST + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn tidy(bytes: Vec<u8>) -> Result<String, String> {
    if bytes.len() as u64 > LONGEST {
        return Err(format!("its value is longer than {LONGEST} bytes, too long for a header"));
    }
    let text = String::from_utf8(bytes).map_err(|_| "its value is not UTF-8 text")?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err("its value is empty".into()),
        value if value.contains(char::is_control) => {
            Err("its value has several lines or a control character, which no header can carry"
                .into())
        }
        value => Ok(value.to_owned()),
    }
}
