//! Policy and Rego files, and the small files that the store keeps about them.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use septum_policy::{Policy, RegoProgram, SecretSource};

use super::Error;

const MAX_BYTES: u64 = 1 << 20;
const MAX_REGO_FILES: usize = 64;

/// A file that the person chose, which may be a link or a pipe.
pub(super) fn layer(path: &Path, home: &Path) -> Result<Policy, Error> {
    let mut layer = parse(&text(path, None)?, path, home)?;
    load_rego(&mut layer, None)?;
    Ok(layer)
}

pub(super) fn layer_if_present(path: &Path, home: &Path) -> Result<Option<Policy>, Error> {
    match layer(path, home) {
        Err(error)
            if error.is_absent() && matches!(&error, Error::Io { path: p, .. } if p == path) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Paths in the layer start at the directory of `path`.
pub(super) fn parse(source: &str, path: &Path, home: &Path) -> Result<Policy, Error> {
    let syntax = |source| Error::Syntax { path: path.to_owned(), source };
    let mut layer = Policy::from_toml(source).map_err(syntax)?;
    let base = path.parent().unwrap_or(path);
    layer.anchor(base, home);
    for secret in layer.secrets.values_mut() {
        if let SecretSource::Command { argv, .. } = &mut secret.from {
            for arg in argv {
                let rooted = arg.strip_prefix("~/").map(|rest| home.join(rest));
                let beside =
                    || Some(base.join(&arg)).filter(|p| arg.contains(['/', '.']) && p.is_file());
                if let Some(file) = rooted.or_else(beside) {
                    *arg = file.components().collect::<PathBuf>().to_string_lossy().into_owned();
                }
            }
        }
    }
    Ok(layer)
}

pub(super) fn load_rego(layer: &mut Policy, beneath: Option<&Path>) -> Result<(), Error> {
    if let Some(path) = layer.rules.rego.get(MAX_REGO_FILES) {
        return Err(Error::Unfit { path: path.clone(), fault: "is one more than 64 Rego files" });
    }
    let mut program = RegoProgram::default();
    for path in &layer.rules.rego {
        let source = text(path, beneath)?.trim_start_matches('\u{feff}').to_owned();
        program.files.insert(path.to_string_lossy().into_owned(), source);
    }
    layer.rules.programs.extend((!program.files.is_empty()).then_some(program));
    Ok(())
}

/// With `beneath`, the file is the project's: a regular one, reached without leaving the project.
/// Otherwise an error message could quote a file of the host's.
pub(super) fn text(path: &Path, beneath: Option<&Path>) -> Result<String, Error> {
    let unfit = |fault| Error::Unfit { path: path.to_owned(), fault };
    let file = match beneath {
        None => File::open(path).map_err(Error::io("read", path))?,
        Some(project) => {
            let outside = || unfit("leads out of the project, which a project's policy may not");
            let relative = path.strip_prefix(project).map_err(|_| outside())?;
            let root = rustix::fs::open(project, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
            let root = root.map_err(Error::io("open", project))?;
            let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
            let opened =
                rustix::fs::openat2(root, relative, flags, Mode::empty(), ResolveFlags::BENEATH);
            let file = match opened {
                Err(Errno::XDEV) => return Err(outside()),
                opened => File::from(opened.map_err(Error::io("read", path))?),
            };
            if !file.metadata().map_err(Error::io("read", path))?.is_file() {
                return Err(unfit("is not a regular file"));
            }
            file
        }
    };
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unfit("is larger than 1 MiB"));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| unfit("is not UTF-8 text; save it as UTF-8"))
}

/// The path with its links resolved, or as it is if it leads nowhere.
pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The files of the host that the commands of the layer's secrets name.
pub(super) fn secret_scripts(layer: &Policy) -> impl Iterator<Item = PathBuf> {
    let argvs = layer.secrets.values().filter_map(|secret| match &secret.from {
        SecretSource::Command { argv, .. } => Some(argv),
        _ => None,
    });
    argvs.flatten().filter(|arg| arg.starts_with('/')).map(PathBuf::from)
}

/// Writes a private file of the store's in one step.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let directory = path.parent().unwrap_or(path);
    let write = || {
        std::fs::create_dir_all(directory)?;
        let mut fresh = tempfile::NamedTempFile::new_in(directory)?;
        fresh.write_all(bytes)?;
        fresh.persist(path).map(drop).map_err(std::io::Error::from)
    };
    write().map_err(Error::io("write", path))
}

pub(super) fn remove(path: &Path) -> Result<(), Error> {
    match std::fs::remove_file(path).map_err(Error::io("remove", path)) {
        Err(error) if error.is_absent() => Ok(()),
        removed => removed,
    }
}

/// Whatever is at `path` in a tree that a box wrote, reached through no link and not yet opened.
pub(super) fn unlinked(root: &Path, path: &Path) -> Option<(File, std::fs::Metadata)> {
    let flags = OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let root = rustix::fs::open(root, flags, Mode::empty()).ok()?;
    let strict = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    let file = File::from(rustix::fs::openat2(root, path, flags, Mode::empty(), strict).ok()?);
    file.metadata().ok().map(|found| (file, found))
}
