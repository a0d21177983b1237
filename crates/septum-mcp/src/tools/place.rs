//! From the path that a model names to a file that it may touch.

use std::io;
use std::path::{Path, PathBuf};

use septum_policy::text::shorten;
use septum_policy::{Capability, Request};

use crate::reply::Failure;
use crate::session::{Call, Session};

/// A path in the project, without `..` or links. It is what the rules judge, and it is opened in a
/// way that fails if a link has appeared in it since.
pub struct Place {
    pub path: PathBuf,
    pub name: String,
}

impl Place {
    /// Records a denial for a path that leads out of the project.
    pub fn find(
        session: &Session,
        call: &Call,
        given: &str,
        access: Capability,
    ) -> Result<Self, Failure> {
        if given.contains('\0') || given.len() > 4096 {
            return Err(Failure::new("that is not a path: it has a NUL or is too long"));
        }
        if given.split('/').next() == Some("~") {
            return Err(Failure::new(
                "tools reach only the project, not the home; a directory named ~ is ./~",
            ));
        }
        let found = Self::locate(session, given, access != Capability::FilesystemDelete);
        found.map_err(|error| Failure::new(format!("{given}: {error}")))?.ok_or_else(|| {
            let operation = access.as_str().trim_start_matches("filesystem.");
            let request = call.request(access, &shorten(given, 1024), operation);
            session
                .refuse(&request, "it leads out of the project, and tools reach only the project")
        })
    }

    /// `None` if it is outside. Unless told to `follow`, a link at the end is meant itself.
    pub fn locate(session: &Session, given: &str, follow: bool) -> io::Result<Option<Self>> {
        let given = Path::new(given);
        let path = match given.parent().zip(given.file_name()).filter(|_| !follow) {
            Some((parent, name)) => session.view.resolve(parent)?.map(|parent| parent.join(name)),
            None => session.view.resolve(given)?,
        };
        Ok(path.map(Self::new))
    }

    pub fn new(path: PathBuf) -> Self {
        let name =
            if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy().into() };
        Self { path, name }
    }

    pub fn reading(&self, call: &Call) -> Request {
        call.request(Capability::FilesystemRead, &self.name, "read")
    }

    /// Finds a path, and has the reading of it decided.
    pub fn to_read(session: &Session, call: &Call, given: &str) -> Result<Self, Failure> {
        let place = Self::find(session, call, given, Capability::FilesystemRead)?;
        session.authorize(call, &place.reading(call)).map(|()| place)
    }

    pub fn failed(&self, verb: &str) -> impl Fn(io::Error) -> Failure {
        move |error| Failure::new(format!("cannot {verb} {}: {error}", self.name))
    }
}
