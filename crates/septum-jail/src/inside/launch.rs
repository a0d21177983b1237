//! Starting a command's first process, without copying the shepherd's memory.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{DumpableBehavior, Pid, getpid, set_dumpable_behavior};

use crate::error::checked;
use crate::{Command, named_descriptors, signals};

/// Where the C library looks when there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/bin:/bin";
/// `execvpe` copies the arguments' pointers to the stack, for a script without a `#!` line.
const STACK: usize = 64 << 10;

/// All that the child needs. It shares our memory, so it must not allocate.
struct Child<'a> {
    program: CString,
    argv: Vec<*const c_char>,
    env: Vec<*const c_char>,
    streams: [BorrowedFd<'a>; 3],
    /// Each with the number that it is to have, above all of which it lies.
    named: Vec<(OwnedFd, i32)>,
    foreground: Option<&'a OwnedFd>,
    failure: Option<Errno>,
}

/// Returns once the program is loaded. It leads a process group, which gets `foreground`.
pub(super) fn launch(
    command: &Command,
    streams: [Option<OwnedFd>; 3],
    named: Vec<Option<OwnedFd>>,
    foreground: Option<&OwnedFd>,
) -> io::Result<Pid> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    let words = command.argv.iter().map(|word| CString::new(word.as_bytes()));
    let pairs = command
        .env
        .iter()
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
    let (argv, env): (Vec<_>, Vec<_>) =
        (words.collect::<Result<_, _>>()?, pairs.collect::<Result<_, _>>()?);
    let pointers = |list: &[CString]| {
        list.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect()
    };
    let above = named_descriptors(&command.argv).max().unwrap_or(0) + 1;
    let named = named.into_iter().zip(named_descriptors(&command.argv));
    let named = named
        .filter_map(|(fd, number)| Some(fcntl_dupfd_cloexec(fd?, above).map(|fd| (fd, number))));
    let mut child = Child {
        named: named.collect::<Result<_, _>>()?,
        program: CString::new(find(command)?.as_os_str().as_bytes())?,
        argv: pointers(&argv),
        env: pointers(&env),
        streams: streams.each_ref().map(|fd| fd.as_ref().map_or(null.as_fd(), AsFd::as_fd)),
        foreground,
        failure: None,
    };
    let mut stack: Box<[MaybeUninit<u128>]> = Box::new_uninit_slice(STACK / 16 + argv.len());

    // The supervisor must read this `exec`'s arguments, which lie in our memory. Landlock keeps
    // other commands out of it, and it holds nothing that the command is not given.
    set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: this process has one thread, which sleeps until the child has left `stack` and
    // `child` by `exec` or exit. The child makes system calls only.
    let pid = unsafe {
        libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut child).cast())
    };
    let pid = checked(pid);
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    child.failure.map_or(Ok(()), Err)?;
    Pid::from_raw(pid? as i32).ok_or_else(|| Errno::CHILD.into())
}

/// Searches `PATH` here, since each `exec` that misses would be a question to the supervisor.
fn find(command: &Command) -> Result<PathBuf, Errno> {
    let name = command.argv.first().filter(|name| !name.is_empty()).ok_or(Errno::NOENT)?;
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let path = command.env.iter().find(|(name, _)| name == "PATH");
    let mut failure = Errno::NOENT;
    for directory in std::env::split_paths(path.map_or(OsStr::new(DEFAULT_PATH), |(_, path)| path))
    {
        let candidate =
            if directory.as_os_str().is_empty() { Path::new(".") } else { &directory }.join(name);
        match candidate.is_file().then(|| rustix::fs::access(&candidate, Access::EXEC_OK)) {
            Some(Ok(())) => return Ok(candidate),
            Some(Err(errno)) => failure = errno,
            None => {}
        }
    }
    Err(failure)
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `launch` passes its `Child`, and does not touch it meanwhile.
    let child = unsafe { &mut *child.cast::<Child>() };
    child.failure = child.exec().err();
    127
}

impl Child<'_> {
    fn exec(&self) -> Result<(), Errno> {
        let [stdin, stdout, stderr] = self.streams;
        rustix::stdio::dup2_stdin(stdin)?;
        rustix::stdio::dup2_stdout(stdout)?;
        rustix::stdio::dup2_stderr(stderr)?;
        rustix::process::setpgid(None, None)?;
        if let Some(terminal) = self.foreground {
            rustix::termios::tcsetpgrp(terminal, getpid())?;
        }
        for (fd, number) in &self.named {
            // SAFETY: the child has a table of its own, and needs nothing else in it from here on.
            unsafe { libc::dup2(fd.as_raw_fd(), *number) };
        }
        signals::mask(libc::SIG_SETMASK, &[]);
        // SAFETY: the default action runs no code of ours. The three pointers are a C string and
        // two null-terminated arrays of them, which `launch` keeps alive.
        unsafe {
            // Rust's runtime ignores it, and that would be inherited.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::execvpe(self.program.as_ptr(), self.argv.as_ptr(), self.env.as_ptr());
        }
        Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::INVAL))
    }
}
