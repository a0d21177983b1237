//! Fuzz targets for this crate's private parsers. `fuzz/` runs them.
#![allow(clippy::unwrap_used, reason = "a panic is how a target reports")]

use std::path::Path;

use bstr::ByteSlice;

use crate::git::config;
use crate::standin::{Format, MARK};

/// A file that is taken for valid holds just the keys that git finds in it.
pub fn git_config(bytes: &[u8]) {
    let Ok(entries) = config::parse(bytes) else { return };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut git = std::process::Command::new("git");
    git.args(["config", "--list", "--null", "--file"]).arg(file.path()).current_dir("/");
    let output = git.output().unwrap();
    // Git acts on what comes before a mistake, and on nothing after it.
    let theirs: Vec<_> = output.stdout.split_str("\0").filter(|entry| !entry.is_empty()).collect();
    assert!(theirs.len() == entries.len() || !output.status.success(), "{entries:?}");
    for (index, theirs) in theirs.iter().enumerate() {
        let (key, value) = theirs.split_once_str("\n").unwrap_or((theirs, b"true"));
        let ours = &entries[index];
        assert_eq!(ours.key().trim_start_matches('.'), key.to_str_lossy().trim_start_matches('.'));
        // Releases of git differ on whether a tab inside a value becomes a space.
        let spaced = |value: &[u8]| value.replace("\t", " ").replace("\r", " ");
        assert_eq!(spaced(&ours.value).as_bstr(), spaced(value).as_bstr());
    }
}

/// A file with stand-ins that nobody edited gives the real file back.
pub fn secret_files(bytes: &[u8]) {
    let (real, edited) = bytes.split_once_str("\n==>\n").unwrap_or((bytes, b""));
    let path = Path::new(".env");
    for format in [
        Format::DotEnv,
        Format::Settings,
        Format::Key,
        Format::Opaque,
        Format::Data,
        Format::Source,
        Format::Document,
    ] {
        format.restore(path, real, edited);
        format.mask(path, real, edited);
        if let Some(masked) = format.mask(path, real, b"")
            && !real.to_ascii_lowercase().contains_str(MARK)
        {
            let restored = format.restore(path, real, &masked);
            assert_eq!(restored.as_bstr(), real.as_bstr(), "{format:?}: {:?}", masked.as_bstr());
        }
    }
}
