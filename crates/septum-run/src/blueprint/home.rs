//! The throwaway home, with the host's package caches beneath it.

use std::path::{Path, PathBuf};

use septum_jail::{Access, Entry, Mount, Source};
use septum_project::HomeFile;

use super::Blueprint;
use crate::Result;
use crate::scratch::{CACHES, Scratch};

/// Directories of the home that hold caches, and the variables that move them.
const MOVED: [(&str, &str); 9] = [
    (".cache/pip", "PIP_CACHE_DIR"),
    (".cache/uv", "UV_CACHE_DIR"),
    (".cache/go-build", "GOCACHE"),
    (".cache", "XDG_CACHE_HOME"),
    (".local/share", "XDG_DATA_HOME"),
    (".npm", "npm_config_cache"),
    (".npm", "NPM_CONFIG_CACHE"),
    (".gradle", "GRADLE_USER_HOME"),
    ("go", "GOPATH"),
];

impl Blueprint<'_> {
    /// The home and the project's parent are two corners of one overlay. Its top layer is in
    /// memory, so mount points and settings cost no disk, and the upper holds only what the
    /// workload wrote.
    pub(super) fn home(&mut self, scratch: &Scratch, files: Vec<HomeFile>) -> Result<()> {
        let skeleton = self.layout.layer();
        let kept = Some(scratch.kept()).filter(|kept| kept.is_dir());
        let lowers = [skeleton.clone()].into_iter().chain(kept).map(Source).collect();
        let overlay = self.layout.source(Mount::Overlay { lowers, upper: scratch.upper(None)? });
        let mut corner =
            |at: &Path, name: &str| self.layout.ours(at, overlay.join(name), skeleton.join(name));
        corner(self.home, Scratch::HOME);
        if let Some(parent) = scratch.beside() {
            corner(parent, Scratch::BESIDE);
        }
        // Cargo's fingerprints hold the paths of its cache, so it stays where the host has it.
        let cargo = std::env::var_os("CARGO_HOME").map(|path| self.named(Path::new(&path)));
        let cargo = cargo.filter(|path| {
            path.is_dir()
                && path.is_absolute()
                && !self.home.starts_with(path)
                && !self.is_writable(path)
        });
        let cargo = cargo.unwrap_or_else(|| self.home.join(".cargo"));
        if cargo != self.home.join(".cargo") {
            let name = Path::new(Scratch::HOME).join(".cargo");
            self.layout.ours(&cargo, overlay.join(&name), skeleton.join(&name));
        }
        if self.home_as_given != self.home {
            self.layout.link(self.home_as_given, self.home);
        }
        for HomeFile { path, bytes, mode } in files {
            self.layout.make(skeleton.join(Scratch::HOME).join(path), Entry::File { bytes, mode });
        }

        for cache in CACHES.split_whitespace().map(Path::new) {
            let (at, host) = match (cache.strip_prefix(".cargo"), self.moved(cache)) {
                (Ok(rest), _) => (cargo.join(rest), cargo.join(rest)),
                (_, Some(host)) => (self.home.join(cache), host),
                _ if self.may_be_at_home(cache) => (self.home.join(cache), self.home.join(cache)),
                _ => continue,
            };
            self.cache(scratch, cache, &host, &at)?;
        }
        Ok(())
    }

    /// Where the host has `cache`, if a variable moves it. The box has it in the usual place.
    fn moved(&self, cache: &Path) -> Option<PathBuf> {
        MOVED.iter().find_map(|(usual, variable)| {
            let rest = cache.strip_prefix(usual).ok()?;
            let first = std::env::split_paths(&std::env::var_os(variable)?).next()?;
            let host = self.named(&first.join(rest));
            (host != self.home.join(cache) && !self.is_planted(&host))
                .then(|| self.showable(&host))?
        })
    }

    /// Lays the host's cache under what this project's runs have added to it.
    fn cache(&mut self, scratch: &Scratch, cache: &Path, host: &Path, at: &Path) -> Result<()> {
        use std::os::unix::fs::MetadataExt;
        let Ok(metadata) = host.metadata() else { return Ok(()) };
        let Some(real) =
            host.canonicalize().ok().filter(|real| metadata.is_dir() && !self.is_writable(real))
        else {
            return Ok(());
        };
        let kept =
            Some(scratch.kept().join(Scratch::HOME).join(cache)).filter(|kept| kept.is_dir());
        let host = self.adopted(&real, (metadata.uid(), metadata.gid()));
        let lowers = kept.into_iter().chain([host]).map(Source).collect();
        self.layout.mount(at, Mount::Overlay { lowers, upper: scratch.upper(Some(cache))? });
        self.layout.grant(at, Access::All);
        Ok(())
    }
}
