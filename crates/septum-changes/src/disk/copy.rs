//! Copying entries with their modes, times, owners, attributes, holes and hard links.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use rustix::fs::{self, AtFlags, FileType, Mode};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};

use super::{Kind, Node, RelPath, Root, Time};
use crate::error::{Context, Result};

/// Copies from one root to another. Call [`Copier::finish`] at the end.
pub struct Copier<'a> {
    from: &'a Root,
    to: &'a Root,
    /// The first copy of each file that has several names.
    linked: HashMap<u64, (Node, RelPath)>,
    dirs: Vec<(RelPath, Node)>,
    owner: Option<(u32, u32)>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Root, to: &'a Root) -> Self {
        Self { from, to, linked: HashMap::new(), dirs: Vec::new(), owner: None }
    }

    /// For copies into an upper layer, which belong to the one `owner` that the box maps.
    pub fn up(from: &'a Root, to: &'a Root, owner: (u32, u32)) -> Self {
        Self { owner: Some(owner), ..Self::new(from, to) }
    }

    /// Copies an entry and all beneath it to the same path.
    pub fn tree(&mut self, top: &RelPath) -> Result<()> {
        self.to.mkdirs(&top.parent().unwrap_or_default())?;
        self.from.node(top)?;
        self.from.walk(top, |path, node| self.entry(path, path, node).map(|()| true))
    }

    /// Copies one entry; of a directory, only the directory itself.
    pub fn entry(&mut self, source: &RelPath, path: &RelPath, node: Node) -> Result<()> {
        let (from, to) = (self.from, self.to);
        if let Some((_, first)) = self.linked.get(&node.inode).filter(|(other, _)| *other == node) {
            return to.link(first, path);
        }
        match node.kind() {
            Kind::Dir => to.mkdirs(path)?,
            Kind::File => {
                let reader = from.file(source)?;
                pour(&reader, 0, &to.create_file(path)?, 0, node.size)
                    .on("copy", from.full(source))?;
            }
            Kind::Link => {
                let target = from.read(source, &node)?;
                to.at("create", path, |dir, name| fs::symlinkat(&target[..], dir, name))?;
            }
            Kind::Special | Kind::Whiteout => {
                let kind = FileType::from_raw_mode(node.mode);
                to.at("create", path, |dir, name| {
                    fs::mknodat(dir, name, kind, Mode::RUSR, node.size)
                })?;
            }
        }
        to.set_attributes(path, &from.attributes(source, &node)?);
        if node.is_dir() {
            self.dirs.push((path.clone(), node));
            return Ok(());
        }
        if node.links > 1 {
            self.linked.insert(node.inode, (node, path.clone()));
        }
        self.dress(path, &node)
    }

    /// Gives the directories their modes and times, now that they are full.
    pub fn finish(self) -> Result<()> {
        self.dirs.iter().rev().try_for_each(|(path, node)| self.dress(path, node))
    }

    fn dress(&self, path: &RelPath, node: &Node) -> Result<()> {
        self.to.dress(path, &Node { owner: self.owner.unwrap_or(node.owner), ..*node })
    }
}

impl Root {
    /// Gives an entry the owner, time and mode of `node`.
    pub fn dress(&self, path: &RelPath, node: &Node) -> Result<()> {
        self.set_owner(path, node.owner)?;
        self.set_mtime(path, node.mtime)?;
        if node.kind() == Kind::Link { Ok(()) } else { self.set_mode(path, node.mode) }
    }

    /// Gives the file at `first` the further name `path`.
    pub fn link(&self, first: &RelPath, path: &RelPath) -> Result<()> {
        let first_dir = self.at("link", first, |dir, _| rustix::io::fcntl_dupfd_cloexec(dir, 0))?;
        self.at("link", path, |dir, name| {
            fs::linkat(&first_dir, first.name(), dir, name, AtFlags::empty())
        })
    }

    /// Whether two entries of one kind and size have the same content.
    pub fn same_content(
        &self,
        path: &RelPath,
        node: &Node,
        (other, other_path): (&Self, &RelPath),
    ) -> Result<bool> {
        if node.kind() != Kind::File {
            return Ok(self.read(path, node)? == other.read(other_path, node)?);
        }
        let (ours, theirs) = (self.file(path)?, other.file(other_path)?);
        let chunk = |file: &File| {
            let mut bytes = Vec::with_capacity(node.size.min(1 << 16) as usize);
            file.take(1 << 16).read_to_end(&mut bytes).on("read", self.full(path)).map(|_| bytes)
        };
        loop {
            match chunk(&ours)? {
                bytes if bytes != chunk(&theirs)? => return Ok(false),
                bytes if bytes.len() < 1 << 16 => return Ok(true),
                _ => {}
            }
        }
    }
}

/// Waits until a write would be stamped later than `time`. File times come from a clock that
/// ticks every few milliseconds, so until then a change could go unnoticed.
pub fn wait_past(time: Time) {
    let coarse = || clock_gettime(ClockId::RealtimeCoarse);
    let limit = time.min(super::now());
    while (coarse().tv_sec, coarse().tv_nsec) <= limit {
        std::thread::sleep(Duration::from_micros(500));
    }
}

/// Whether a change that follows a `stat` always gets a time of its own here, as it does on most
/// filesystems since Linux 6.13. Then nobody who has looked needs to [`wait_past`] anything.
pub fn stamps_finely(root: &Root) -> Result<bool> {
    let (top, tick) = (RelPath::default(), || clock_gettime(ClockId::RealtimeCoarse));
    let (began, first) = (tick(), root.node(&top)?);
    let touch = || root.set_mode(&top, first.mode).and_then(|()| root.node(&top));
    let (second, third) = (touch()?, touch()?);
    Ok(first.ctime < second.ctime && second.ctime < third.ctime && tick() == began)
}

/// Copies `length` bytes to the end of `to`, which is `to_start` or less, and leaves `to` positioned
/// after them. Holes stay holes, so that a sparse file cannot fill the disk.
pub fn pour(
    mut from: &File,
    from_start: u64,
    mut to: &File,
    to_start: u64,
    length: u64,
) -> io::Result<()> {
    let (stat, stop, mut end) = (fs::fstat(from)?, from_start + length, from_start);
    let is_dense = stat.st_blocks as u64 * 512 >= stat.st_size as u64;
    let mut written = 0;
    while end < stop {
        let start = match if is_dense { Ok(end) } else { fs::seek(from, fs::SeekFrom::Data(end)) } {
            Err(Errno::NXIO) => break,
            other => other?.min(stop),
        };
        end = if is_dense {
            stop
        } else {
            fs::seek(from, fs::SeekFrom::Hole(start)).unwrap_or(stop).min(stop)
        };
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(to_start + start - from_start))?;
        written += io::copy(&mut from.take(end - start), &mut to)?;
    }
    if written < length {
        to.set_len(to_start + length)?;
        to.seek(SeekFrom::End(0))?;
    }
    Ok(())
}
