//! The cover of a file: a copy, with stand-ins, that takes the box's edits.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use septum_changes::Stage;
use septum_project::{Approved, Files, Host, Overlay, Protection, Scene};

use super::Supervisor;
use super::inside::{self, LARGEST, Version};
use super::trees::Trees;
use crate::error::{At, Error, Result};

pub(super) struct Copy {
    /// In the run's directory.
    pub file: PathBuf,
    real: PathBuf,
    /// The real file as it was last shown.
    base: Version,
    /// The box's own version, as the stage has it.
    diverted: Option<Version>,
}

impl Copy {
    pub fn new(real: &Path, file: PathBuf) -> Result<Self> {
        let base = Version { bytes: Vec::new(), mode: 0o600 };
        File::create(&file).at("create", &file)?;
        let copy = Self { file, real: real.to_owned(), base, diverted: None };
        copy.write(&copy.base).map(|()| copy)
    }

    /// Follows the real file, unless the box has a version of its own.
    pub fn show(&mut self, version: Version) -> Result<()> {
        if version != self.base && self.read()? == self.base {
            self.write(&version)?;
            self.base = version;
        }
        Ok(())
    }

    /// Gives the stage what the box has written in place.
    pub fn collect(&mut self, trees: &Trees, stage: &Stage) -> Result<()> {
        let version = self.read()?;
        if !self.take(&version, trees, stage)? {
            self.write(self.diverted.as_ref().unwrap_or(&self.base))?;
        }
        Ok(())
    }

    /// Stands in for a rename of the box's file `from` onto this one.
    pub fn replace_with(
        &mut self,
        from: &Path,
        trees: &Trees,
        supervisor: &dyn Supervisor,
    ) -> Result<Result<(), Errno>> {
        let jail = supervisor.jail();
        let version = match inside::see(jail, from) {
            inside::Seen::Nothing => return Ok(Err(Errno::NOENT)),
            inside::Seen::Mount(_) => None,
            inside::Seen::Bare => inside::read(jail, from),
        };
        match version {
            Some(version) if self.take(&version, trees, supervisor.stage())? => {
                self.write(&version)?;
                // Last, since `from` is also git's lock on the real file.
                Ok(inside::remove(jail, from))
            }
            _ => Ok(Err(Errno::BUSY)),
        }
    }

    /// Applies the box's version or has it held. Says whether either was possible.
    fn take(&mut self, version: &Version, trees: &Trees, stage: &Stage) -> Result<bool> {
        if version == self.diverted.as_ref().unwrap_or(&self.base) {
            return Ok(true);
        }
        if *version == self.base || self.apply_if_harmless(version, trees)? {
            self.base = version.clone();
            if self.diverted.take().is_some() {
                let upper = trees.upper(&self.real);
                fs::remove_file(&upper).at("remove", &upper)?;
            }
        } else if trees.takes_edits(&self.real) {
            stage.divert(&self.real, &version.bytes, version.mode)?;
            self.diverted = Some(version.clone());
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The person's git should know a branch's upstream as soon as the box's does.
    fn apply_if_harmless(&self, version: &Version, trees: &Trees) -> Result<bool> {
        let (path, secret) = (&self.real, trees.secret(&self.real));
        let is_config = |dir: PathBuf| dir.join("config") == *path;
        if !trees.git_dirs().any(is_config) || trees.is_ruled(path) {
            return Ok(false);
        }
        let Some(real) = Host.read(path)? else { return Ok(false) };
        if secret.map_or(&real, |secret| &secret.shown) != &self.base.bytes {
            return Ok(false);
        }
        // The box can still write to its copy, so another is judged.
        let trial = trees.scratch().join("trial");
        fs::write(&trial, &version.bytes).at("write", &trial)?;
        let scene = Scene {
            before: &Host,
            after: &Overlay::new(vec![(path.clone(), trial)]),
            surveys: &trees.surveys,
            home: &trees.site.home,
            approved: &Approved::default(),
        };
        if Protection::new(scene, [path.as_path()])?.judge(path)?.is_some() {
            return Ok(false);
        }
        let restored = secret.map(|secret| secret.restore(&real, &version.bytes));
        // In place, because a rename would knock the cover off.
        let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let Ok(file) =
            rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        else {
            return Ok(false);
        };
        let file = File::from(file);
        overwrite(&file, restored.as_ref().unwrap_or(&version.bytes))
            .or_else(|error| overwrite(&file, &real).and(Err(error)))
            .at("write", path)?;
        Ok(true)
    }

    fn read(&self) -> Result<Version> {
        let (file, mode) = self.open(File::options().read(true))?;
        let version = Version::of(file).map(|version| Version { mode, ..version });
        version.ok_or_else(|| {
            let path = self.real.display();
            Error::Refused(format!("the box made {path} longer than {LARGEST} bytes"))
        })
    }

    fn write(&self, version: &Version) -> Result<()> {
        let (file, _) = self.open(File::options().write(true))?;
        overwrite(&file, &version.bytes)
            .and_then(|()| file.set_permissions(Permissions::from_mode(version.mode)))
            .at("write", &self.file)
    }

    /// Opens the copy whatever its mode, which it gives too.
    fn open(&self, options: &fs::OpenOptions) -> Result<(File, u32)> {
        let open = || {
            let mode = self.file.metadata()?.permissions().mode() & 0o777;
            let set = |mode| fs::set_permissions(&self.file, Permissions::from_mode(mode));
            let file = options.open(&self.file).or_else(|_| {
                let file = set(mode | 0o600).and_then(|()| options.open(&self.file));
                set(mode).and(file)
            });
            file.map(|file| (file, mode))
        };
        open().at("open", &self.file)
    }
}

/// Never leaves the file empty on the way.
fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64))
}
