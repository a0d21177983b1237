//! The user's tool settings, as the box's home shows them: without credentials.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::files::{Host, as_bytes};
use crate::git::GitDirs;
use crate::git::clones::clone_without_links;
use crate::git::config::{self, Entry};
use crate::git::user::{Env, Setting, UserGit, config_home, read_own};
use crate::standin::settings::strip;
use crate::survey::Survey;

/// A file for the box's throwaway home.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HomeFile {
    /// Relative to the home.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub mode: u32,
}

/// Each tool's settings file in the home, and the variable that moves it.
const TOOLS: [(&str, Option<&str>); 10] = [
    (".npmrc", Some("NPM_CONFIG_USERCONFIG")),
    (".yarnrc", None),
    (".yarnrc.yml", None),
    (".bunfig.toml", None),
    (".config/pnpm/rc", None),
    (".config/pip/pip.conf", Some("PIP_CONFIG_FILE")),
    (".pip/pip.conf", None),
    (".config/uv/uv.toml", Some("UV_CONFIG_FILE")),
    (".config/go/env", Some("GOENV")),
    (".m2/settings.xml", None),
];

const INCLUDED: &str = ".config/git/included-";
const SIGNER: &str = ".config/git/septum-signer";
const SIGNER_SCRIPT: &str = "#!/bin/sh
echo 'septum: git wants to sign this, but your signing key is outside the sandbox.' >&2
echo 'septum: commit with --no-gpg-sign, and sign afterwards with: git commit --amend --no-edit -S' >&2
exit 1
";

/// The settings of git and of package managers, for a box on the project at `root` whose home is at `home`
/// too. `staged` is the project's survey unless it is live, and `env` the caller's environment.
pub fn home_settings(
    home: &Path,
    root: &Path,
    staged: Option<&Survey>,
    env: &dyn Fn(&str) -> Option<OsString>,
) -> Vec<HomeFile> {
    let mut files = git_settings(home, root, staged, env);
    let config_home = config_home(home, env);
    let mut add = |path: PathBuf, source: &Path| {
        // The box reaches the company's proxy through Septum's, and could not dial it.
        let direct = |line: &&[u8]| {
            !line
                .split_str("=")
                .next()
                .is_some_and(|key| key.trim_ascii().to_ascii_lowercase().ends_with(b"proxy"))
        };
        let text = read_own(source).filter(|text| !text.contains(&0));
        files.extend(text.map(|text| {
            file(
                path,
                strip(&text).lines_with_terminator().filter(direct).flatten().copied().collect(),
            )
        }));
    };
    for (path, variable) in TOOLS {
        let usual = || {
            path.strip_prefix(".config/")
                .map_or_else(|| home.join(path), |rest| config_home.join(rest))
        };
        add(path.into(), &variable.and_then(env).map_or_else(usual, PathBuf::from));
    }
    let cargo = env("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
    for name in ["config", "config.toml"] {
        add(cargo.strip_prefix(home).unwrap_or(Path::new(".cargo")).join(name), &cargo.join(name));
    }
    files
}

fn git_settings(home: &Path, root: &Path, staged: Option<&Survey>, env: Env) -> Vec<HomeFile> {
    let (user, repository) = (UserGit::load(home, env), project_settings(root));
    let mut files = Vec::new();
    // Plain includes are folded in. Each conditional one gets a file, and git judges its condition in the box.
    let name = |condition: Option<usize>| {
        condition.map_or(".gitconfig".into(), |at| format!("{INCLUDED}{at}"))
    };
    let mut configs = BTreeMap::<_, Vec<Entry>>::new();
    for (at, Setting { entry, condition }) in user.settings.iter().enumerate() {
        let mut entry = entry.clone();
        let mut moved = |to: String| entry.value = format!("~/{to}").into_bytes();
        let original = &user.settings[at].entry;
        if original.section == "includeif" {
            moved(name(Some(at)));
        } else if ["core.excludesfile", "core.attributesfile", "commit.template"]
            .iter()
            .any(|key| original.is(key))
        {
            let Some(bytes) = read_own(&original.path(home, home)) else { continue };
            let path = format!(".config/git/{}-{at}", original.name);
            moved(path.clone());
            files.push(file(path, bytes));
        } else if needs_the_host(original) {
            continue;
        }
        configs.entry(*condition).or_default().push(entry);
    }
    if user
        .settings
        .iter()
        .map(|setting| &setting.entry)
        .chain(repository.iter().flatten())
        .any(turns_signing_on)
    {
        files.push(HomeFile { mode: 0o755, ..file(SIGNER, SIGNER_SCRIPT.into()) });
        configs.entry(None).or_default().extend([None, Some("ssh"), Some("x509")].map(|format| {
            Entry {
                section: "gpg".into(),
                subsection: format.map(Vec::from),
                name: "program".into(),
                value: as_bytes(&home.join(SIGNER)).to_vec(),
            }
        }));
    }
    if let Some(staged) = staged {
        let cwd = env("PWD").map(PathBuf::from).filter(|cwd| cwd.starts_with(root));
        let rewrites = clone_without_links(staged, cwd.as_deref().unwrap_or(root));
        rewrites.for_each(|entry| configs.entry(None).or_default().push(entry));
    }
    files.extend(
        configs.into_iter().map(|(condition, entries)| file(name(condition), render(&entries))),
    );
    for name in ["ignore", "attributes"] {
        files.extend(
            read_own(&config_home(home, env).join("git").join(name))
                .map(|bytes| file(format!(".config/git/{name}"), bytes)),
        );
    }
    files
}

/// The directories of hooks and templates that git's settings among `files` name.
pub fn git_directories(files: &[HomeFile], home: &Path) -> Vec<PathBuf> {
    let names_one = |file: &&HomeFile| {
        (file.path == Path::new(".gitconfig") || as_bytes(&file.path).starts_with_str(INCLUDED))
            && ["hookspath", "templatedir"].iter().any(|name| file.bytes.contains_str(name))
    };
    (files.iter().filter(names_one))
        .flat_map(|file| config::parse(&file.bytes).unwrap_or_default())
        .filter(|entry| entry.is("core.hookspath") || entry.is("init.templatedir"))
        .map(|entry| entry.path(Path::new(""), home))
        .collect()
}

/// Settings that hold a credential, fetch one, or name a service that the box cannot reach.
fn needs_the_host(entry: &Entry) -> bool {
    matches!(
        &*entry.section,
        "include" | "credential" | "sendemail" | "imap" | "gpg" | "maintenance"
    ) || matches!(
        &*entry.name,
        "proxy" | "askpass" | "cookiefile" | "sslkey" | "sslcert" | "sslcainfo"
    )
}

fn turns_signing_on(entry: &Entry) -> bool {
    entry.name == "gpgsign" && entry.is_true()
}

fn project_settings(root: &Path) -> Option<Vec<Entry>> {
    let git = GitDirs::of(&Host, root).ok()??;
    Some(config::read(&Host, &git.common.join("config")).unwrap_or_default())
}

fn render(entries: &[Entry]) -> Vec<u8> {
    let (mut text, mut section) = (Vec::new(), Vec::new());
    for entry in entries {
        let (header, line) = entry.render();
        // Together, since the section says whether a name such as `auth` is an alias.
        let (both, header) = (strip(&[&*header, &line].concat()), strip(&header));
        let line = both.strip_prefix(&*header).unwrap_or_default();
        if header.is_empty() || line.is_empty() {
            continue;
        }
        if header != section {
            text.extend_from_slice(&header);
            section = header;
        }
        text.extend(line);
    }
    text
}

fn file(path: impl Into<PathBuf>, bytes: Vec<u8>) -> HomeFile {
    HomeFile { path: path.into(), bytes, mode: 0o644 }
}
