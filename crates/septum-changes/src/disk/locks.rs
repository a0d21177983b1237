//! Directories whose mode shuts out their own owner are opened for as long as that is needed.

use std::rc::Rc;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use super::root::{HANDLE, Raw, chmod};
use super::{RelPath, Root};

impl Root {
    /// Gives the owner full access to `dir` and the directories above it, until [`Self::relock`].
    pub fn unlock(&self, dir: &RelPath) {
        let mut fd = self.fd.clone();
        for step in dir.lineage() {
            if !step.is_root() {
                match fs::openat(&fd, step.name(), HANDLE | OFlags::DIRECTORY, Mode::empty()) {
                    Ok(next) => fd = Rc::new(next),
                    Err(_) => return,
                }
            }
            // What cannot be unlocked fails the operation that needed it, with its own error.
            if let Ok(stat) = fs::fstat(&fd)
                && stat.st_mode & 0o700 != 0o700
                && chmod(&fd, stat.st_mode | 0o700).is_ok()
            {
                self.unlocked.borrow_mut().insert(step, stat.st_mode);
            }
        }
    }

    /// Puts back the modes that were in the way.
    pub fn relock(&self) {
        self.relock_within(&RelPath::default());
    }

    pub(super) fn relock_within(&self, top: &RelPath) {
        for (path, mode) in self.forget_unlocked(top).iter().rev() {
            let _ = self.dir(path.bytes()).and_then(|fd| chmod(&fd, *mode));
        }
    }

    pub(super) fn forget_unlocked(&self, top: &RelPath) -> Vec<(RelPath, u32)> {
        let mut unlocked = self.unlocked.borrow_mut();
        let inside = unlocked.range(top..).take_while(|(path, _)| path.within(top));
        let inside: Vec<_> = inside.map(|(path, mode)| (path.clone(), *mode)).collect();
        inside.iter().for_each(|(path, _)| _ = unlocked.remove(path));
        inside
    }

    pub(super) fn patiently<T>(&self, dir: &RelPath, action: impl Fn() -> Raw<T>) -> Raw<T> {
        action().or_else(|errno| {
            if errno != Errno::ACCESS {
                return Err(errno);
            }
            self.unlock(dir);
            action()
        })
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.relock();
    }
}
