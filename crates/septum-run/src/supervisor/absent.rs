//! Explains "No such file" where the file is there on the host.
//!
//! Opening a file is not intercepted, which would slow all work. But a command's arguments pass
//! by anyway, and they are how most files get named.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use septum_jail::Exec;
use septum_policy::{Authorize, Capability, Denied, Request};

use super::Shared;

/// A linker's command line may be very long.
const ARGUMENTS: usize = 64;

impl Shared {
    /// Records a denial for each argument that names a file of the home, or a hidden one of the
    /// project, which the box lacks. `resolve` looks a path up in the box.
    pub(super) fn note_absent_files(
        &self,
        exec: &Exec,
        resolve: &impl Fn(&Path) -> Option<PathBuf>,
        asker: &dyn Authorize,
    ) {
        for word in exec.argv.iter().skip(1).take(ARGUMENTS) {
            let path = exec.cwd.join(word);
            if let Some(denied) = self.would_withhold(&path)
                && !path.components().any(|part| part == Component::ParentDir)
                && resolve(&path).is_none()
                && path.symlink_metadata().is_ok_and(|found| !found.is_dir())
            {
                let resource = path.strip_prefix(&self.project).unwrap_or(&path).to_string_lossy();
                asker.refuse(&Request::new(Capability::FilesystemRead, resource, "read"), denied);
            }
        }
    }

    fn would_withhold(&self, path: &Path) -> Option<Denied> {
        if let Ok(inner) = path.strip_prefix(&self.project) {
            let pattern = self.authority.policy().files.hide.find(inner)?;
            return Some(Denied::because(format!("files.hide has `{pattern}`")));
        }
        let inner = path.strip_prefix(self.env.get(OsStr::new("HOME"))?).ok()?.to_str()?;
        // Keys live in dot-directories, and `why --policy` should not offer to hand them over.
        let remedy = match inner.starts_with('.') {
            true => "if it holds no credential, name it with --read".to_owned(),
            false => format!("files.read = [{}]", toml::Value::from(format!("~/{inner}"))),
        };
        let denied = Denied::because("the box has a home of its own, without this file");
        Some(Denied { remedy: Some(remedy), ..denied })
    }
}
