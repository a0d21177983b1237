//! What is remembered about a project between runs, in Septum's own directory.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result, malformed};
use crate::files::parent_of;

const VERSION: u32 = 1;

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Reads a versioned JSON file; `None` if there is none.
pub(crate) fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<Option<T>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.at("read", path)?,
    };
    if bytes.is_empty() {
        return Ok(Some(T::default()));
    }
    match serde_json::from_slice(&bytes).map(|Versioned { version }| version) {
        Ok(VERSION) => serde_json::from_slice(&bytes).map(Some),
        Ok(found) => return Err(Error::Version { path: path.to_owned(), found }),
        Err(error) => Err(error),
    }
    .map_err(|_| malformed("state file (remove it to start afresh)", path))
}

/// Having nothing to remember is an empty file, which spares most first runs a sync.
pub(crate) fn save<T: Serialize + Default + PartialEq>(path: &Path, content: &T) -> Result<()> {
    if *content == T::default() {
        return written_beside(path, b"")?.persist(path).map(drop).at("write", path);
    }
    let bytes = serde_json::to_vec(&Stored { version: VERSION, content }).at("write", path)?;
    let file = written_beside(path, &bytes)?;
    file.as_file().sync_data().at("write", path)?;
    file.persist(path).map(drop).at("write", path)
}

/// A finished temporary file, ready to be renamed to `path`.
pub(crate) fn written_beside(path: &Path, bytes: &[u8]) -> Result<tempfile::NamedTempFile> {
    let dir = parent_of(path);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).at("create", dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir).at("write", path)?;
    file.write_all(bytes).at("write", path)?;
    Ok(file)
}

/// Serde for names and content that need not be UTF-8: every byte becomes the character of that number.
pub(crate) mod raw {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;
    use std::path::PathBuf;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub trait Raw: Sized {
        type Text: Serialize + for<'de> Deserialize<'de>;
        fn to_text(&self) -> Self::Text;
        fn from_text(text: Self::Text) -> Option<Self>;
    }

    pub fn serialize<T: Raw, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        value.to_text().serialize(serializer)
    }

    pub fn deserialize<'de, T: Raw, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        T::from_text(T::Text::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("not a string of bytes"))
    }

    impl Raw for Vec<u8> {
        type Text = String;
        fn to_text(&self) -> String {
            self.iter().copied().map(char::from).collect()
        }
        fn from_text(text: String) -> Option<Self> {
            text.chars().map(|character| u8::try_from(character).ok()).collect()
        }
    }

    impl Raw for PathBuf {
        type Text = String;
        fn to_text(&self) -> String {
            crate::files::as_bytes(self).to_vec().to_text()
        }
        fn from_text(text: String) -> Option<Self> {
            Vec::from_text(text).map(|bytes| OsString::from_vec(bytes).into())
        }
    }

    impl Raw for Vec<PathBuf> {
        type Text = Vec<String>;
        fn to_text(&self) -> Vec<String> {
            self.iter().map(Raw::to_text).collect()
        }
        fn from_text(text: Vec<String>) -> Option<Self> {
            text.into_iter().map(PathBuf::from_text).collect()
        }
    }
}
