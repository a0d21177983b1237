//! The box's processes, read from its own `/proc`.

use std::io::Read;
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, Stat};

/// A box's process table.
#[derive(Debug)]
pub struct Processes(OwnedFd);

/// One process, init aside.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// The letter that `ps` shows.
    pub state: u8,
    pub threads: u64,
    /// Processor time in seconds, with that of the children it has waited for.
    pub cpu: f64,
    pub resident_bytes: u64,
}

impl Processes {
    pub(crate) fn new(proc: OwnedFd) -> Self {
        Self(proc)
    }

    /// Every process but init, in order of id.
    pub fn list(&self) -> Vec<Process> {
        let pids = self.numbers(".").into_iter().filter(|&pid| pid != 1);
        pids.filter_map(|pid| self.get(pid)).collect()
    }

    /// The state of each thread of a process.
    pub(crate) fn thread_states(&self, process: &Process) -> Vec<u8> {
        if process.threads <= 1 {
            return vec![process.state];
        }
        let threads = self.numbers(&format!("{}/task", process.pid)).into_iter();
        threads.filter_map(|thread| Some(self.get(thread)?.state)).collect()
    }

    /// Init's record, whose processor time is that of every finished command.
    pub fn init(&self) -> Option<Process> {
        self.get(1)
    }

    /// Memory that cannot be dropped, with shared pages split among their users. Slow.
    pub fn proportional_bytes(&self, pid: i32) -> Option<u64> {
        let rollup = self.read(&format!("{pid}/smaps_rollup"))?;
        let kib = rollup.lines().filter_map(|line| match line.split_once(':')? {
            ("Pss_Anon" | "Pss_Shmem" | "SwapPss", rest) => {
                rest.split_whitespace().next()?.parse::<u64>().ok()
            }
            _ => None,
        });
        Some(kib.sum::<u64>() * 1024)
    }

    /// Each process's id and the start of its command line.
    pub fn command_lines(&self) -> Vec<String> {
        let line = |pid| {
            Some(format!(
                "{pid} {}",
                self.read(&format!("{pid}/cmdline"))?.replace('\0', " ").trim_end()
            ))
        };
        self.list()
            .iter()
            .filter(|process| process.parent != 1)
            .filter_map(|process| line(process.pid))
            .collect()
    }

    /// What a process has open.
    pub fn open_files(&self, pid: i32) -> Vec<Stat> {
        let stat =
            |fd| rustix::fs::statat(&self.0, format!("{pid}/fd/{fd}"), AtFlags::empty()).ok();
        self.numbers(&format!("{pid}/fd")).into_iter().filter_map(stat).collect()
    }

    /// Whether any process has this file open for writing.
    pub fn are_writing(&self, file: &Stat) -> bool {
        self.numbers(".").into_iter().any(|pid| {
            self.numbers(&format!("{pid}/fd")).into_iter().any(|fd| {
                let stat = |flags| rustix::fs::statat(&self.0, format!("{pid}/fd/{fd}"), flags);
                let same = |open: Stat| (open.st_dev, open.st_ino) == (file.st_dev, file.st_ino);
                // The link's own mode tells how its file was opened.
                stat(AtFlags::empty()).is_ok_and(same)
                    && stat(AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|link| link.st_mode & 0o200 != 0)
            })
        })
    }

    fn get(&self, pid: i32) -> Option<Process> {
        let stat = self.read(&format!("{pid}/stat"))?;
        // The name, which is the workload's to choose, ends at the last parenthesis.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let ticks: u64 = (14..=17).filter_map(field).sum();
        Some(Process {
            pid,
            parent: field(4)? as i32,
            state: *fields.first()?.as_bytes().first()?,
            threads: field(20)?,
            cpu: ticks as f64 / constant(libc::_SC_CLK_TCK) as f64,
            resident_bytes: field(24)? * constant(libc::_SC_PAGESIZE),
        })
    }

    fn open(&self, path: &str) -> Option<OwnedFd> {
        rustix::fs::openat(&self.0, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()
    }

    fn read(&self, path: &str) -> Option<String> {
        let mut bytes = [0; 2048];
        let length = std::fs::File::from(self.open(path)?).read(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
    }

    fn numbers(&self, directory: &str) -> Vec<i32> {
        let entries = self.open(directory).and_then(|fd| Dir::new(fd).ok()).into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().to_str().ok()?.parse().ok()).collect()
    }
}

/// Before Linux 6.4, `rustix::param` reads `/proc/self/auxv`, which init may not, and panics.
fn constant(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` takes a plain integer.
    unsafe { libc::sysconf(name) as u64 }
}
