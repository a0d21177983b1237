//! The user's own git settings. They are not hostile, so their links are followed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::config::{self, Entry};
use crate::files::parent_of;

/// Git follows includes no deeper.
pub(crate) const MAX_INCLUDE_DEPTH: usize = 10;

pub(crate) type Env<'a> = &'a dyn Fn(&str) -> Option<OsString>;

pub(crate) struct UserGit {
    /// In git's order, each include followed by what it includes.
    pub settings: Vec<Setting>,
    /// Every file that git would look for.
    pub sources: Vec<PathBuf>,
    home: PathBuf,
    config_dir: PathBuf,
}

pub(crate) struct Setting {
    pub entry: Entry,
    /// The position in `settings` of the nearest `includeIf` that brought this in.
    pub condition: Option<usize>,
}

impl UserGit {
    pub fn load(home: &Path, env: Env) -> Self {
        let config_dir = config_home(home, env).join("git");
        let sources = match env("GIT_CONFIG_GLOBAL") {
            Some(only) => vec![only.into()],
            None => vec![config_dir.join("config"), home.join(".gitconfig")],
        };
        let mut user =
            Self { settings: Vec::new(), sources: Vec::new(), home: home.to_owned(), config_dir };
        for source in sources {
            user.include(source, None, 0);
        }
        user
    }

    /// The content of the file that `key` names, else of `default` in git's own directory.
    pub fn named_file(&self, key: &str, default: &str) -> Option<Vec<u8>> {
        let named = self
            .settings
            .iter()
            .rfind(|setting| setting.condition.is_none() && setting.entry.is(key));
        read_own(&named.map_or_else(
            || self.config_dir.join(default),
            |it| it.entry.path(&self.home, &self.home),
        ))
    }

    fn include(&mut self, file: PathBuf, condition: Option<usize>, depth: usize) {
        let text = read_own(&file).unwrap_or_default();
        for entry in config::parse(&text).unwrap_or_else(|valid| valid) {
            let included = entry.is_include().then(|| entry.path(parent_of(&file), &self.home));
            let inner =
                if entry.section == "includeif" { Some(self.settings.len()) } else { condition };
            self.settings.push(Setting { entry, condition });
            if let Some(included) = included.filter(|_| depth < MAX_INCLUDE_DEPTH) {
                self.include(included, inner, depth + 1);
            }
        }
        self.sources.push(file);
    }
}

pub(crate) fn config_home(home: &Path, env: Env) -> PathBuf {
    env("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute())
        .unwrap_or_else(|| home.join(".config"))
}

/// A settings file of the user's; one that dangles or cannot be read is absent, as it is to their tools.
pub(crate) fn read_own(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| std::fs::read(path).ok())?
}
