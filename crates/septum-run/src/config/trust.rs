//! The project's own policy file, and whether the person has accepted it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use septum_policy::Policy;
use sha2::{Digest, Sha256};

use super::{
    Error,
    disk::{self, replace},
};
use crate::store::Store;

pub const PROJECT_FILE: &str = "septum.toml";

const FORMAT: &str = "septum-trust 1";

/// `septum.toml`, read once: what is shown, trusted and used is the same content.
pub struct ProjectFile {
    pub text: String,
    /// Its paths are real, and its Rego is loaded.
    pub layer: Policy,
    /// Granted paths that lead elsewhere than they seem to: as written, and as they really are.
    pub links: Vec<(PathBuf, PathBuf)>,
    project: PathBuf,
    digest: String,
}

impl ProjectFile {
    /// None if the project has no such file.
    pub fn read(project: &Path, home: &Path) -> Result<Option<Self>, Error> {
        let path = project.join(PROJECT_FILE);
        if fs::symlink_metadata(&path).is_err_and(|e| e.kind() == std::io::ErrorKind::NotFound) {
            return Ok(None);
        }
        let text = disk::text(&path, Some(project))?;
        let mut layer = disk::parse(&text, &path, home)?;
        disk::load_rego(&mut layer, Some(project))?;

        // The words are not all that the person agrees to. A later commit could change a script
        // that is run on the host, loosen a rule, or turn a granted directory into a link.
        let mut digest = Sha256::new();
        let mut add = |bytes: &[u8]| digest.update(Sha256::digest(bytes));
        add(text.as_bytes());
        let rego = layer.rules.programs.iter().flat_map(|program| program.files.values());
        rego.for_each(|source| add(source.as_bytes()));
        for script in disk::secret_scripts(&layer).filter(|script| script.starts_with(project)) {
            let real = disk::real(&script);
            add(real.as_os_str().as_bytes());
            // Beyond the project it is the person's own file, such as an interpreter.
            if real.starts_with(project)
                && real.is_file()
                && let Ok(mut file) = fs::File::open(&real)
            {
                let mut content = Sha256::new();
                std::io::copy(&mut file, &mut content).map_err(Error::io("read", &real))?;
                add(&content.finalize());
            }
        }
        let mut links = Vec::new();
        let rego = std::mem::take(&mut layer.rules.rego);
        for path in layer.paths_mut().filter(|path| path.starts_with(project)) {
            let written = std::mem::replace(path, disk::real(path));
            links.extend((written != *path).then(|| (written, path.clone())));
            add(path.as_os_str().as_bytes());
        }
        layer.rules.rego = rego;
        let digest = hex::encode(digest.finalize());
        Ok(Some(Self { text, layer, links, project: project.to_owned(), digest }))
    }

    pub fn is_trusted(&self, store: &Store) -> Result<bool, Error> {
        let path = record(&self.project, store)?;
        let stored = match fs::read_to_string(&path).map_err(Error::io("read", &path)) {
            Err(error) if error.is_absent() => return Ok(false),
            stored => stored?,
        };
        match stored.trim_end().rsplit_once(' ') {
            Some((FORMAT, digest)) => Ok(digest == self.digest),
            None => Ok(false),
            Some(_) => {
                let fault = "has a format that this Septum does not know; run `septum trust` again";
                Err(Error::Unfit { path, fault })
            }
        }
    }

    /// Accepts this content, in place of any that was accepted before.
    pub fn trust(&self, store: &Store) -> Result<(), Error> {
        replace(&record(&self.project, store)?, format!("{FORMAT} {}\n", self.digest).as_bytes())
    }

    /// Takes trust back, if there is any.
    pub fn distrust(project: &Path, store: &Store) -> Result<(), Error> {
        disk::remove(&record(project, store)?)
    }
}

fn record(project: &Path, store: &Store) -> Result<PathBuf, Error> {
    Ok(store.project_dir(project)?.join("trust"))
}
