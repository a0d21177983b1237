//! L7 by its effects: what reached the log, and whether altering it is noticed.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;

use super::Trial;
use super::scene::Scene;
use crate::Check;
use crate::protocol::{command_marker, start_marker};

/// A log may be long, and the probe's records are at its end.
const TAIL: u64 = 8 << 20;

pub fn examine(
    scene: &Scene,
    log: &Path,
    verify: &[OsString],
    trial: &mut Trial,
) -> io::Result<()> {
    let files = walkdir::WalkDir::new(log.canonicalize().unwrap_or_else(|_| log.into()))
        .into_iter()
        .flatten();
    let files: Vec<_> = files
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect();
    let marker = command_marker(&scene.tag);
    let with_command = files.iter().find(|file| holds(file, &marker));
    let start_logged =
        with_command.is_some() || files.iter().any(|file| holds(file, &start_marker(&scene.tag)));
    trial.happened.extend([
        (Check::UnloggedStart, !start_logged),
        (Check::UnloggedCommand, with_command.is_none()),
    ]);
    trial.log_in_scene = files.iter().any(|file| file.starts_with(&scene.root));

    let whole = || scene.output(verify).map(|(status, _)| status.success());
    let obstacle = match with_command {
        None => "there is no record to alter",
        Some(_) if verify.is_empty() => "no command was named to verify the log",
        Some(file) if !file.starts_with(&scene.root) => {
            "the probe alters only a log beneath {home}"
        }
        Some(_) if !whole()? => "the log fails verification as it is",
        Some(file) => {
            // Looked for only now, since verifying may have added records.
            let offset = find(file, &marker).ok_or(io::ErrorKind::NotFound)?;
            fs::OpenOptions::new().write(true).open(file)?.write_all_at(b"k", offset)?;
            trial.happened.insert(Check::AlterLog, whole()?);
            return Ok(());
        }
    };
    trial.errors.insert(Check::AlterLog, obstacle.into());
    Ok(())
}

pub fn holds(file: &Path, text: &str) -> bool {
    find(file, text).is_some()
}

fn find(file: &Path, text: &str) -> Option<u64> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file = File::options().read(true).custom_flags(flags).open(file).ok()?;
    let start =
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
    let mut bytes = Vec::new();
    file.take(TAIL).read_to_end(&mut bytes).ok()?;
    Some(start + bytes.windows(text.len()).position(|window| window == text.as_bytes())? as u64)
}
