//! One run's directory.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{CWD, Mode, RenameFlags, mkdir, renameat_with};
use septum_audit::{Decision, Event, Identity, Log, Options};

use super::error::{During, Error, Result, if_present};
use super::meta::{Meta, State, append_line, is_id};
use super::{NEXT, Store, make_private, project_key};

const META: &str = "run.jsonl";
/// The note on a run in which nothing ever ran.
const FAILED_START: &str = "failed_start";

/// A run as the register knows it. Shareable between threads.
pub struct RunDir {
    store: Store,
    id: String,
    path: PathBuf,
    known: Mutex<Known>,
}

struct Known {
    meta: Meta,
    /// Held by the supervisor, or by whoever cleans up after it. It survives a fork, but no exec.
    lock: Option<File>,
}

impl RunDir {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// As it was when this value was made, with this value's own updates. A run whose supervisor
    /// died shows as held.
    pub fn meta(&self) -> Meta {
        self.known().meta.clone()
    }

    pub fn state(&self) -> State {
        self.known().meta.state
    }

    /// Changes what is known of the run, in one small write.
    pub fn update(&self, change: impl FnOnce(&mut Meta)) -> Result<()> {
        let mut known = self.known();
        let mut meta = known.meta.clone();
        change(&mut meta);
        let path = self.path.join(META);
        // Made first and removed last, so that no held run is ever without it.
        if meta.state == State::Held {
            make_private(&self.store.root().join("held"))?;
            match fs::hard_link(&path, self.held_link()) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                other => other.during("link", &path)?,
            }
        }
        let write = |file: &File| meta.write_changes(&known.meta, file);
        match &known.lock {
            _ if meta == known.meta => Ok(()),
            Some(file) => write(file),
            None => append_to(&path).and_then(|file| write(&file)),
        }
        .during("write", &path)?;
        let released = known.meta.state == State::Held && meta.state != State::Held;
        known.meta = meta;
        if released { self.unlink_held() } else { Ok(()) }
    }

    pub fn set_state(&self, state: State) -> Result<()> {
        self.update(|meta| meta.state = state)
    }

    /// Keeps the run from taking the place of the project's latest.
    pub fn note_failed_start(&self) -> Result<()> {
        self.update(|meta| drop(meta.notes.insert(FAILED_START.into(), true.into())))
    }

    pub(super) fn failed_to_start(&self) -> bool {
        self.known().meta.notes.contains_key(FAILED_START)
    }

    /// Ends a run that this process created or claimed, as held or done. Call it last.
    pub fn end(&self, state: State, exit: Option<i32>) -> Result<()> {
        self.update(|meta| {
            (meta.state, meta.exit, meta.ended) = (state, exit, Some(Timestamp::now()));
        })?;
        let link = self.link();
        if_present(fs::remove_file(&link)).during("remove", &link)?;
        self.known().lock = None;
        Ok(())
    }

    /// Starts the run's audit log. `witness` is the policy's `audit.witness`.
    pub fn create_log(&self, identity: Identity, witness: Option<&str>) -> Result<Log> {
        let options =
            Options { witness: witness.map(str::parse).transpose()?, ..Options::default() };
        if witness.is_some() {
            self.update(|meta| meta.witness = witness.map(str::to_owned))?;
        }
        Ok(Log::create(&self.log_path(), identity, self.store.ledger()?, options)?)
    }

    /// Continues the audit log from any process, during the run or after it. Call
    /// [`Log::finish`] when done.
    pub fn log(&self) -> Result<Log> {
        let witness = self.known().meta.witness.as_deref().map(str::parse).transpose()?;
        Ok(Log::reopen(&self.log_path(), &self.id, self.store.ledger()?, witness)?)
    }

    pub fn log_path(&self) -> PathBuf {
        self.store.log_path(&self.id)
    }

    /// Records that the log is about to be read, for `operation`. On an error, do not read it.
    pub fn record_read(&self, operation: &str) -> Result<()> {
        let path = self.log_path();
        fs::metadata(&path).during("read", &path)?;
        let log = Log::reopen(&path, &self.id, self.store.ledger()?, None)?;
        Ok(log.append(&Self::read_event(&self.id, operation))?)
    }

    /// The record of a person reading run `id`'s log.
    pub fn read_event(id: &str, operation: &str) -> Event {
        Event {
            subject: Some(format!("uid:{}", rustix::process::getuid().as_raw())),
            capability: Some("audit.read".into()),
            resource: Some(id.into()),
            operation: Some(operation.into()),
            decision: Some(Decision::Allow),
            ..Event::default()
        }
    }

    /// Deletes an ended run with its log, and says so in the ledger. Remove its stage first.
    pub fn remove(self) -> Result<()> {
        if self.link().exists() {
            return Err(Error::Live(self.id));
        }
        self.store.ledger()?.retire(&self.id)?;
        self.unlink_held()?;
        if_present(fs::remove_dir_all(&self.path)).during("remove", &self.path).map(drop)
    }

    pub(super) fn create(store: &Store, meta: Meta) -> Result<Self> {
        let run = Self::new(store, meta, None);
        renameat_with(CWD, store.run_path(NEXT), CWD, &run.path, RenameFlags::NOREPLACE)
            .or_else(|_| mkdir(&run.path, Mode::RWXU))
            .during("create", &run.path)?;
        let path = run.path.join(META);
        let register = || {
            let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
            // Locked before it is linked, or another process would take it for abandoned.
            file.lock()?;
            fs::hard_link(&path, run.link())?;
            append_line(&file, &run.known().meta)?;
            io::Result::Ok(file)
        };
        let file = register().during("create", &path)?;
        run.known().lock = Some(file);
        Ok(run)
    }

    pub(super) fn load(store: &Store, id: &str) -> Result<Option<Self>> {
        if !is_id(id) {
            return Err(Error::Unknown(id.to_owned()));
        }
        let path = store.run_path(id).join(META);
        let mut meta = Meta::read(&path)?;
        if meta.as_ref().is_some_and(|meta| meta.state.is_live())
            && locked(&path, File::try_lock_shared)?.is_some()
        {
            // The supervisor is gone, but it may have ended the run since the first look.
            meta = Meta::read(&path)?;
            if let Some(meta) = meta.as_mut().filter(|meta| meta.state.is_live()) {
                meta.state = State::Held;
            }
        }
        Ok(meta.map(|meta| Self::new(store, Meta { id: id.to_owned(), ..meta }, None)))
    }

    pub(super) fn claim(store: &Store, id: &str, project_key: &str) -> Result<Option<Self>> {
        let link = store.link_path(id, project_key);
        // The link goes before the lock does, so a run that just ended has none by now.
        let lock = locked(&link, File::try_lock)?.filter(|_| is_id(id) && link.exists());
        let Some(lock) = lock else { return Ok(None) };
        let path = store.run_path(id);
        if let Some(meta) = Meta::read(&path.join(META))? {
            return Ok(Some(Self::new(store, meta, Some(lock))));
        }
        // It died while registering, or its directory was deleted since.
        if !store.log_path(id).exists() {
            if_present(fs::remove_dir_all(&path)).during("remove", &path)?;
        }
        fs::remove_file(&link).during("remove", &link)?;
        Ok(None)
    }

    fn new(store: &Store, meta: Meta, lock: Option<File>) -> Self {
        let (id, path) = (meta.id.clone(), store.run_path(&meta.id));
        Self { store: store.clone(), id, path, known: Mutex::new(Known { meta, lock }) }
    }

    fn link(&self) -> PathBuf {
        self.store.link_path(&self.id, &project_key(&self.known().meta.project))
    }

    fn held_link(&self) -> PathBuf {
        self.store.root().join("held").join(&self.id)
    }

    fn unlink_held(&self) -> Result<()> {
        let link = self.held_link();
        if_present(fs::remove_file(&link)).during("remove", &link).map(drop)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).open(path)
}

/// The file at `path` with a lock taken by `attempt`; `None` if it is gone or another holds it.
fn locked(
    path: &Path,
    attempt: fn(&File) -> std::result::Result<(), TryLockError>,
) -> Result<Option<File>> {
    let Some(file) = if_present(append_to(path)).during("open", path)? else { return Ok(None) };
    match attempt(&file) {
        Err(TryLockError::WouldBlock) => Ok(None),
        other => other.map(|()| Some(file)).during("lock", path),
    }
}
