//! Programs outside the system directories: shown read-only, without what is kept beside them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use septum_project::is_secret_anywhere;

use super::Blueprint;
use super::system::TEMPORARY;

/// Beneath the home, installs that `PATH` does not lead to by itself.
const KNOWN: &str = ".rustup .pyenv .nvm .rbenv .rvm .asdf .volta .sdkman/candidates .ghcup .opam \
    .local/lib .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools \
    .local/share/fnm .local/share/mise .cache/ms-playwright .cache/puppeteer";

/// Variables that name such an install.
const ROOTS: &str = "RUSTUP_HOME PYENV_ROOT NVM_DIR JAVA_HOME GOROOT VIRTUAL_ENV CONDA_PREFIX";

/// What an install keeps beside its `bin`. Anything else there may be someone's own data.
const INSTALLED: &str = "bin sbin lib lib32 lib64 libexec include share conf boot jre jmods release \
    pyvenv.cfg conda-meta condabin ssl platform node_modules package.json VERSION go.env";

/// Go keeps its library's sources in its install.
const INSTALLED_GO: &str = "pkg src api misc";

/// Rustup runs nothing until it has made these, which a trimmed install lacks.
const RUSTUP_MAKES: &[&str] = &["update-hashes", "downloads", "tmp"];

/// Where people keep the variables of a Python environment, keys among them.
const VARIABLES: &str = "bin/postactivate conda-meta/state etc/conda/activate.d/env_vars.sh";

/// No program lives in these.
const PRIVATE: &str = ".ssh .gnupg .aws .azure .kube .password-store keyrings";

/// Too much lies beneath these for any of them to be one tool's directory.
const SHARED: &str = ".local .local/share .local/state .config .cache";

impl Blueprint<'_> {
    pub(super) fn toolchains(&mut self) {
        let known = KNOWN
            .split_whitespace()
            .filter(|name| self.may_be_at_home(name))
            .map(|name| self.home.join(name));
        let named = ROOTS.split(' ').filter_map(std::env::var_os).map(PathBuf::from);
        for root in known.chain(named).collect::<Vec<_>>() {
            self.show(&root, |name| !is_credential(name));
        }
        let recorded = self.scene.and_then(|scene| scene.search_path.clone());
        let path = recorded.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let mut directories: Vec<PathBuf> =
            std::env::split_paths(&path).map(|d| self.named(&d)).collect();
        directories.retain(|directory| directory.is_absolute() && !self.is_writable(directory));
        directories.sort();
        directories.dedup();
        for directory in &directories {
            self.show_programs(directory);
        }
        // A distribution's own links stay within the system.
        let managed = |directory: &&PathBuf| {
            ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/nix"]
                .iter()
                .any(|d| directory.starts_with(d))
        };
        for directory in directories.iter().filter(|directory| !managed(directory)) {
            self.follow_links(directory);
        }
    }

    /// Shows the programs that the links in `directory` lead to.
    pub(super) fn follow_links(&mut self, directory: &Path) {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        for link in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            self.follow(link.path());
        }
    }

    /// Shows a directory of programs, and the rest of its install if it has one.
    fn show_programs(&mut self, directory: &Path) {
        if self.layout.shows(directory) || ["/bin", "/sbin"].map(Path::new).contains(&directory) {
            return;
        }
        let is_bin = |path: &Path| is_among(path.file_name(), "bin sbin shims .bin");
        // A link can be planted in another project's `node_modules` or `.venv`.
        if directory.is_symlink() && !directory.canonicalize().is_ok_and(|real| is_bin(&real)) {
            return;
        }
        let install = directory.parent().filter(|prefix| {
            is_bin(directory) && ["lib", "libexec"].iter().any(|name| prefix.join(name).is_dir())
        });
        if let Some(prefix) = install {
            let go = prefix.join("go.env").exists();
            self.show(prefix, |name| {
                is_among(Some(name), INSTALLED) || (go && is_among(Some(name), INSTALLED_GO))
            });
        }
        self.show(directory, |name| !is_credential(name));
    }

    /// Shows the program that a link on `PATH` leads to, through each link on the way.
    fn follow(&mut self, mut link: PathBuf) {
        for _ in 0..8 {
            let Some((directory, target)) = link.parent().zip(fs::read_link(&link).ok()) else {
                return;
            };
            let target = self.named(&directory.join(target));
            if self.is_writable(&target) {
                return;
            }
            if !self.layout.shows(&target) {
                let is_program =
                    |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
                if !target.metadata().is_ok_and(is_program) {
                    return;
                }
                self.show_around(&target);
            }
            link = target;
        }
    }

    /// Shows as much around a program as looks like its own, and at least the program.
    fn show_around(&mut self, program: &Path) {
        let Some(directory) = program.parent() else { return };
        let modules = directory.ancestors().filter(|a| a.ends_with("node_modules")).last();
        // Directly in the home lie `Documents` and the like, and a repository is someone's work.
        let personal = directory.parent() == Some(self.home) || directory.join(".git").exists();
        match modules {
            Some(modules) => self.show(modules, |name| !is_credential(name)),
            None if personal && !directory.ends_with("bin") => {}
            None => self.show_programs(directory),
        }
        if let Some(real) = self.showable(program).filter(|_| !self.layout.shows(program)) {
            self.layout.file(program, real);
        }
    }

    /// Shows the entries of a directory that `keep` likes.
    fn show(&mut self, directory: &Path, keep: impl Fn(&OsStr) -> bool) {
        self.show_without(directory, Vec::new(), keep);
    }

    /// As [`Self::show`], and without the paths `hidden` in it.
    pub(super) fn show_without(
        &mut self,
        directory: &Path,
        mut hidden: Vec<PathBuf>,
        keep: impl Fn(&OsStr) -> bool,
    ) {
        let at = self.named(directory);
        if self.layout.shows(&at) || self.is_writable(&at) {
            return;
        }
        let Ok(entries) = fs::read_dir(&at) else { return };
        let Some(real) = self.showable(&at) else { return };
        if self.layout.shows(&real) || self.is_writable(&real) {
            return self.layout.link(at, real);
        }
        let names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
        let is_secret =
            |name: &OsStr| is_secret_anywhere(name.as_bytes()) && is_data(&at.join(name));
        hidden
            .extend(names.iter().filter(|name| !keep(name) || is_secret(name)).map(PathBuf::from));
        if names.iter().any(|name| name == "pyvenv.cfg" || name == "conda-meta") {
            let shown = |file: &&str| Path::new(file).iter().next().is_some_and(&keep);
            let present = VARIABLES.split(' ').filter(shown).filter(|file| at.join(file).exists());
            hidden.extend(present.map(PathBuf::from));
        }
        hidden.sort();
        hidden.dedup_by(|path, outer| path.starts_with(outer));
        // What is granted needs its mount point, and the way to that may lead past secrets.
        hidden
            .retain(|path| !self.is_writable(&at.join(path)) && !self.layout.shows(&at.join(path)));
        let holds_grant = |path: PathBuf| {
            !self.layout.is_vacant(&path) || self.trees.iter().any(|tree| tree.starts_with(&path))
        };
        if hidden.iter().any(|path| holds_grant(at.join(path))) {
            return;
        }
        let is_rustup =
            ["toolchains", "settings.toml"].iter().all(|own| names.iter().any(|name| name == own));
        self.layout.view_with(&at, &real, &hidden, if is_rustup { RUSTUP_MAKES } else { &[] });
    }

    /// The real path, unless showing it would give away more than a tool.
    pub(super) fn showable(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        let too_wide = [path, &real].iter().any(|path| {
            let above = |own: &Path| own.starts_with(path);
            [self.home, self.project].into_iter().any(above)
                || TEMPORARY.map(Path::new).into_iter().any(above)
                || ["/proc", "/sys", "/dev"].iter().any(|kernel| path.starts_with(kernel))
                || path.strip_prefix(self.home).is_ok_and(|r| is_among(Some(r.as_os_str()), SHARED))
        });
        let private = real.iter().any(|name| is_among(Some(name), PRIVATE));
        (!too_wide && !private && !real.starts_with(self.state)).then_some(real)
    }

    /// The name that a path has in the box: no `..`, and the home and the project under their real names.
    pub(super) fn named(&self, path: &Path) -> PathBuf {
        let mut named = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(named.pop()),
                component => named.push(component),
            }
        }
        let entrance = self.entrance.iter().map(|(link, real)| (link.as_path(), real.as_path()));
        for (given, real) in [(self.home_as_given, self.home)].into_iter().chain(entrance) {
            if let Ok(rest) = named.strip_prefix(given) {
                named = real.join(rest).components().collect();
            }
        }
        named
    }
}

/// Whether `path` is a file and no program, as `rotate-secrets.sh` may be.
fn is_data(path: &Path) -> bool {
    let is_program = || {
        let mut start = [0; 4];
        let _ = fs::File::open(path).and_then(|file| file.read_at(&mut start, 0));
        matches!(&start, [b'#', b'!', ..] | b"\x7fELF")
    };
    path.metadata().is_ok_and(|file| {
        file.is_file() && (file.permissions().mode() & 0o111 == 0 || !is_program())
    })
}

pub(super) fn is_among(name: Option<&OsStr>, list: &str) -> bool {
    list.split_whitespace().any(|listed| name.is_some_and(|name| name == listed))
}

pub(super) fn is_credential(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    let stem = name.trim_start_matches('.').split('.').next().unwrap_or_default();
    let listed = "credentials secret secrets token tokens netrc npmrc pypirc git-credentials";
    name.starts_with(".env")
        || name.starts_with("id_")
        || [".git", "auth.json"].contains(&name.as_str())
        || [".pem", ".key"].iter().any(|ending| name.ends_with(ending))
        || is_among(Some(stem.as_ref()), listed)
        || is_among(Some(name.as_ref()), PRIVATE)
}
