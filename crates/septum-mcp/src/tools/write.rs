//! `write_file` and `delete_file`, and the one way in which tools change a file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use septum_policy::Capability::{FilesystemDelete, FilesystemWrite};
use septum_policy::{Authorize, Verdict};
use septum_run::record::{View, as_workload};
use serde::Deserialize;

use super::escapes::Escapes;
use super::place::Place;
use super::text;
use crate::provenance::random_tag;
use crate::reply::{Failure, Reply};
use crate::session::{Call, Session};

#[derive(Deserialize)]
struct Written {
    path: String,
    content: String,
}

#[derive(Deserialize)]
struct Deleted {
    path: String,
}

pub fn file(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let Written { path, content } = call.parse()?;
    if path.ends_with('/') {
        return Err(Failure::new(format!("{path} names a directory; give the file's path")));
    }
    let place = Place::find(session, call, &path, FilesystemWrite)?;
    // The answer tells what the file holds.
    if Escapes::may_be_in(&content)
        && session.asker.preview(&place.reading(call)) == Verdict::Allow
        && let Ok((before, _)) = session.view.file(&place.path).and_then(text::whole)
        && let Some(escape) = Escapes::of(&before).copied_into(&content, &before)
    {
        return Err(Failure::new(format!(
            "{} is unchanged: `{escape}` is how read_file shows something that the file holds, \
             and would be written as that text. Use edit_file, or delete the file first",
            place.name
        )));
    }
    store(session, call, &place, content.as_bytes())?;
    Ok(changed(&place, format!("wrote {} bytes to {}", content.len(), place.name)))
}

pub fn delete(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let Deleted { path } = call.parse()?;
    let place = Place::find(session, call, &path, FilesystemDelete)?;
    let (parent, name) = (place.path.parent().zip(place.path.file_name()))
        .ok_or_else(|| Failure::new("cannot delete the project's own directory"))?;
    permit(session, call, &place, "delete", None)?;
    let remove = || {
        let is_dir = FileType::from_raw_mode(session.view.stat(&place.path)?.st_mode).is_dir();
        let parent = session.view.open_with(parent, OFlags::PATH | OFlags::DIRECTORY)?;
        let flags = if is_dir { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        as_workload(|| Ok(rustix::fs::unlinkat(parent, name, flags)?))
    };
    remove().map_err(place.failed("delete"))?;
    Ok(changed(&place, format!("deleted {}", place.name)))
}

pub fn store(session: &Session, call: &Call, place: &Place, content: &[u8]) -> Result<(), Failure> {
    let before = session.view.stat(&place.path).ok();
    permit(
        session,
        call,
        place,
        if before.is_some() { "modify" } else { "create" },
        Some(content),
    )?;
    replace(&session.view, &place.path, before, content).map_err(place.failed("write"))
}

pub fn changed(place: &Place, summary: String) -> Reply {
    Reply { files_written: vec![place.name.clone()], ..Reply::summary(summary) }
}

/// Refuses at once what the gate would hold the whole step for, so that the model can correct course.
fn permit(
    session: &Session,
    call: &Call,
    place: &Place,
    operation: &str,
    content: Option<&[u8]>,
) -> Result<(), Failure> {
    let capability = if content.is_some() { FilesystemWrite } else { FilesystemDelete };
    let request = call.request(capability, &place.name, operation);
    if let Some(pattern) = session.run.policy().files.hide.find(&place.path) {
        return Err(session.refuse(&request, format!("files.hide has `{pattern}`")));
    }
    // Settings and hooks there would decide what `git_diff` and `git_commit` run.
    if place.path.iter().any(|part| part == ".git") {
        return Err(session.refuse(&request, "git's own files are changed only by git"));
    }
    if let Some(excess) = session.run.objection(&place.path, content)? {
        let rule =
            format!("it would break the scope or budget (only, max_files, max_lines): {excess}");
        return Err(session.refuse(&request, rule));
    }
    session.authorize(call, &request)
}

/// Writes beside the file and renames, so that a failure loses nothing.
fn replace(view: &View, path: &Path, before: Option<Stat>, content: &[u8]) -> io::Result<()> {
    match before.map(|stat| (FileType::from_raw_mode(stat.st_mode), stat.st_mode)) {
        Some((FileType::Directory, _)) => return Err(Errno::ISDIR.into()),
        Some((FileType::RegularFile, mode)) if mode & 0o200 == 0 => {
            return Err(io::Error::other("it is read-only"));
        }
        Some((FileType::RegularFile, _)) | None => {}
        Some(_) => return Err(io::Error::other("it is not a regular file")),
    }
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
    let (parent, draft) = (directory(view, parent)?, format!(".septum-{}", random_tag()?));
    as_workload(|| {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file =
            File::from(rustix::fs::openat(&parent, &draft, flags, Mode::from_raw_mode(0o666))?);
        let mut finish = || {
            before.iter().try_for_each(|stat| {
                rustix::fs::fchmod(&file, Mode::from_raw_mode(stat.st_mode & 0o777))
            })?;
            file.write_all(content)?;
            Ok(rustix::fs::renameat(&parent, &draft, &parent, name)?)
        };
        finish().inspect_err(|_| {
            let _ = rustix::fs::unlinkat(&parent, &draft, AtFlags::empty());
        })
    })
}

/// Opens a directory, making it and those above it where they are missing.
fn directory(view: &View, path: &Path) -> io::Result<OwnedFd> {
    let open = || view.open_with(path, OFlags::PATH | OFlags::DIRECTORY);
    match (open(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            let parent = directory(view, parent)?;
            as_workload(|| Ok(rustix::fs::mkdirat(parent, name, Mode::from_raw_mode(0o777))?))?;
            open()
        }
        (opened, _) => opened,
    }
}
