//! Directories that the caller's variables and git settings send tools to. Any of them may be part
//! of another project, so each is surveyed, and shown read-only without its secrets.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use septum_policy::PathSet;
use septum_project::{SurveyOptions, survey};

use super::Blueprint;
use super::environment::JAVA_OPTIONS;
use super::toolchains::{is_among, is_credential};

/// Variables that list directories and archives.
const SEARCHED: &str = "PYTHONPATH LD_LIBRARY_PATH PERL5LIB CLASSPATH TCLLIBPATH RUBYLIB NODE_PATH \
    LIBRARY_PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH PKG_CONFIG_PATH";

impl Blueprint<'_> {
    pub(super) fn libraries(&mut self) {
        let scene = self.scene;
        let value = |name: &str| -> OsString {
            let recorded = scene.map(|scene| scene.env.get(OsStr::new(name)).cloned());
            recorded.unwrap_or_else(|| std::env::var_os(name)).unwrap_or_default()
        };
        for name in SEARCHED.split(' ') {
            let separator = if name == "TCLLIBPATH" { b' ' } else { b':' };
            for entry in value(name).as_bytes().split(|&byte| byte == separator) {
                self.library(entry.strip_suffix(b"/*").unwrap_or(entry));
            }
        }
        // Java does not start without its agents.
        for options in JAVA_OPTIONS.map(value) {
            let words = options.as_bytes().split(u8::is_ascii_whitespace);
            for agent in words.filter_map(|word| word.strip_prefix(b"-javaagent:")) {
                self.library(agent.split(|&byte| byte == b'=').next().unwrap_or_default());
            }
        }
    }

    /// A directory of git's hooks, or a template that has one.
    pub(super) fn hooks(&mut self, directory: &Path) {
        let at = self.named(directory);
        let Some(real) = self.absent(&at) else { return };
        self.show_surveyed(&at, &real);
        self.follow_links(&at);
        self.follow_links(&at.join("hooks"));
    }

    fn library(&mut self, entry: &[u8]) {
        let at = self.named(Path::new(OsStr::from_bytes(entry)));
        let Some(real) = self.absent(&at) else { return };
        // A link can be planted in another project.
        if at.file_name() != real.file_name() && at.parent() != Some(self.home) {
            return;
        }
        if real.is_dir() {
            self.show_surveyed(&at, &real);
        } else if real.is_file() && is_among(real.extension(), "jar zip egg whl") {
            self.layout.file(at, real);
        }
    }

    /// The real path of what the box lacks at `at`, and may have.
    fn absent(&self, at: &Path) -> Option<PathBuf> {
        if !at.is_absolute() || self.layout.shows(at) || self.is_writable(at) {
            return None;
        }
        // The host's own settings have their credentials.
        let holds_settings = |path: &Path| self.settings.iter().any(|file| file.starts_with(path));
        self.showable(at)
            .filter(|real| !self.is_planted(at) && !holds_settings(at) && !holds_settings(real))
    }

    fn show_surveyed(&mut self, at: &Path, real: &Path) {
        let (hide, owner) = (&PathSet::default(), (self.identity.uid, self.identity.gid));
        let options = SurveyOptions { state_dir: self.project_dir, hide, owner };
        let Ok(found) = survey(real, &options) else { return };
        let secrets = found.secrets.into_iter().map(|secret| secret.path);
        let hidden = secrets.chain(found.hidden).chain(found.git_dirs).collect();
        // A module may be called `token.py` or `id_map.py`.
        let is_module = |name: &OsStr| {
            ["token", "id_"].iter().any(|start| name.as_bytes().starts_with(start.as_bytes()))
                && is_among(Path::new(name).extension(), "py pm rb js tcl so h jar")
        };
        self.show_without(at, hidden, |name| !is_credential(name) || is_module(name));
    }
}
