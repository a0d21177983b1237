//! What is left of a box when its processes are gone. Taking mounts apart and freeing directories
//! can wait for the disk, so that is left to the kernel.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags};

use crate::channel::{Channel, SLOTS};
use crate::{Mount, Plan, Step};

/// Dropping this does not wait.
#[derive(Debug)]
pub(crate) struct Remains {
    /// Whatever these hold is freed only when they are closed.
    held: Vec<OwnedFd>,
    work_directories: Vec<PathBuf>,
    swept: bool,
}

impl Remains {
    pub(crate) fn of(plan: &Plan) -> Self {
        let work = |step: &Step| match step {
            Step::Mount { mount: Mount::Overlay { upper, .. }, .. } => {
                Some(upper.work.0.join("work"))
            }
            _ => None,
        };
        let work_directories = plan.steps.iter().filter_map(work).collect();
        Self { held: Vec::new(), work_directories, swept: false }
    }

    pub(crate) fn hold(&mut self, fd: OwnedFd) {
        self.held.push(fd);
    }

    /// Removes the marks that `volatile` leaves. What fails here, their owner's clean-up gets.
    pub(crate) fn sweep(&mut self) {
        if !std::mem::replace(&mut self.swept, true) {
            self.held.extend(self.work_directories.iter().flat_map(|work| unmark(work)));
        }
    }

    /// Removes the directories that the kernel made for its overlays, once nothing can write.
    pub(crate) fn clear(&mut self) {
        self.sweep();
        self.work_directories.drain(..).for_each(|work| drop(std::fs::remove_dir(work)));
    }
}

impl Drop for Remains {
    /// A socket that is queued on itself is garbage, which the kernel collects on a thread of its
    /// own, with all that is queued beside it.
    fn drop(&mut self) {
        let Ok((sender, receiver)) = Channel::<(), ()>::pair() else { return };
        let held = self.held.iter().map(AsFd::as_fd);
        let slots: Vec<_> =
            [receiver.as_fd()].into_iter().chain(held).map(Some).take(SLOTS).collect();
        let _ = sender.send_with(&(), &slots);
        self.held.clear();
        // Closing the sender, last, is what starts the collection.
        drop((receiver, sender));
    }
}

/// Gives a descriptor that holds the removed directories.
fn unmark(work: &Path) -> rustix::io::Result<OwnedFd> {
    let (incompat, volatile) = (work.join("incompat"), work.join("incompat/volatile"));
    [work, &incompat, &volatile].into_iter().try_for_each(|path| fs::chmod(path, Mode::RWXU))?;
    let held = fs::open(&volatile, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    fs::unlinkat(&held, "dirty", fs::AtFlags::empty())?;
    [&volatile, &incompat].into_iter().try_for_each(fs::rmdir).map(|()| held)
}
