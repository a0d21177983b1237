//! The caller's standard streams that are no terminal, as the box may have them.
//!
//! A real file would let the workload truncate or chmod it, and a socket could be pointed
//! elsewhere. Only an anonymous pipe is handed over; the rest is relayed through one.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{FileType, OFlags, SeekFrom, Stat};

use super::pump::Pump;

const PIPEFS: rustix::fs::FsWord = 0x5049_5045;

#[derive(Default)]
pub(super) struct Streams {
    pub pumps: Vec<Pump>,
    /// A file on standard input, and the box's end of its pipe.
    input: Option<(OwnedFd, OwnedFd)>,
    /// The caller's standard output, and the box's end of its pipe.
    output: Option<(Stat, OwnedFd)>,
}

impl Streams {
    /// What the box gets for the caller's stream `number`: `None` for `/dev/null`.
    pub(super) fn add(
        &mut self,
        number: usize,
        outer: BorrowedFd,
        relay_pipes: bool,
    ) -> io::Result<Option<OwnedFd>> {
        let stat = rustix::fs::fstat(outer)?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        if kind == FileType::CharacterDevice && stat.st_rdev == rustix::fs::makedev(1, 3) {
            return Ok(None);
        }
        let outer = outer.try_clone_to_owned()?;
        // Another user's could not be opened again as `/dev/stdout`.
        let own = stat.st_uid == rustix::process::geteuid().as_raw();
        if (number == 0 || (own && !relay_pipes))
            && kind == FileType::Fifo
            && rustix::fs::fstatfs(&outer)?.f_type == PIPEFS
        {
            return Ok(Some(outer));
        }
        // With `2>&1`, one pipe keeps the order of the two.
        let same = |(first, _): &(Stat, OwnedFd)| {
            (first.st_dev, first.st_ino) == (stat.st_dev, stat.st_ino)
        };
        if let Some((_, shared)) = self.output.take_if(|output| number == 2 && same(output)) {
            return Ok(Some(shared));
        }
        let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        if number == 0 {
            rustix::fs::fcntl_setfl(&writer, OFlags::NONBLOCK)?;
            if kind == FileType::RegularFile {
                self.input = Some((outer.try_clone()?, reader.try_clone()?));
            }
            self.pumps.push(Pump::new(0, outer, writer));
            return Ok(Some(reader));
        }
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        self.output =
            (number == 1).then(|| writer.try_clone().map(|shared| (stat, shared))).transpose()?;
        self.pumps.push(Pump::new(number, reader, outer));
        Ok(Some(writer))
    }

    /// Call when all streams are added.
    pub(super) fn seal(&mut self) {
        self.output = None;
    }

    /// Gives back the input that the command did not read, for `while read; do …; done <file`.
    pub(super) fn rewind(&self) {
        let Some((file, pipe)) = &self.input else { return };
        let buffered: usize =
            self.pumps.iter().filter(|pump| pump.stream == 0).map(Pump::undelivered).sum();
        let unread = rustix::io::ioctl_fionread(pipe).unwrap_or(0) + buffered as u64;
        let _ = rustix::fs::seek(file, SeekFrom::Current(-(unread as i64)));
    }
}

/// The anonymous pipe that the caller passed as descriptor `number`, if that is one.
pub(super) fn inherited_pipe(number: i32) -> Option<OwnedFd> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{number}")).ok()?;
    let flags =
        info.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("flags:\t")?, 8).ok());
    // All of Septum's own have this flag, and none that it inherited can.
    let flags = OFlags::from_bits_retain(flags?);
    let path = format!("/proc/self/fd/{number}");
    if flags.contains(OFlags::CLOEXEC) || rustix::fs::statfs(&path).ok()?.f_type != PIPEFS {
        return None;
    }
    rustix::fs::open(path, (flags & OFlags::RWMODE) | OFlags::CLOEXEC, rustix::fs::Mode::empty())
        .ok()
}
