//! The names that programs act on without being asked. They are compared in lower case, since some file
//! systems ignore it.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Who acts on a protected file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    Editor,
    Agent,
    Shell,
    Interpreter,
    Ci,
    BuildTool,
    HookManager,
    Git,
    Septum,
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Editor => "an editor",
            Self::Agent => "a coding agent",
            Self::Shell => "your shell",
            Self::Interpreter => "a shell, debugger or interpreter",
            Self::Ci => "CI",
            Self::BuildTool => "a build tool or package manager",
            Self::HookManager => "a git hook manager",
            Self::Git => "git",
            Self::Septum => "Septum",
        })
    }
}

/// Whether `rel` lies in a directory that a package manager fills.
pub fn is_dependency(rel: &Path) -> bool {
    rel.iter().any(|name| holds_dependencies(name.as_bytes()))
}

/// Whether the entry `name` of the directory `dir`, which is itself called `parent`, is protected.
pub(crate) fn is_setting(dir: &Path, parent: &[u8], name: &[u8], is_link: bool) -> bool {
    reader(parent, name, is_link)
        .is_some_and(|reader| reaches_dependencies(reader) || !is_dependency(dir))
}

/// Who acts on `rel`, and the directory whose settings it is part of.
pub(super) fn classify(rel: &Path, is_link: bool) -> Option<(Reader, &Path)> {
    let lower = rel.as_os_str().as_bytes().to_ascii_lowercase();
    let names: Vec<_> = lower.split(|&byte| byte == b'/').collect();
    let mut installed = false;
    for (at, name) in names.iter().enumerate() {
        let parent = at.checked_sub(1).map_or(&b""[..], |before| names[before]);
        let is_link = is_link && at + 1 == names.len();
        // Claude Code keeps whole work trees in its directory.
        let checkout = matches!(names[at..], [b".claude", b"worktrees", ..])
            && !(is_link || names.len() == at + 2);
        if let Some(reader) = reader(parent, name, is_link)
            .filter(|it| !checkout && (!installed || reaches_dependencies(*it)))
        {
            let levels = names.len() - at + usize::from(by_name(name).is_none() && !is_link);
            return Some((reader, rel.ancestors().nth(levels).unwrap_or(Path::new(""))));
        }
        installed |= holds_dependencies(name);
    }
    None
}

fn holds_dependencies(name: &[u8]) -> bool {
    matches!(
        name,
        b"node_modules"
            | b"site-packages"
            | b"dist-packages"
            | b"vendor"
            | b"bower_components"
            | b"_deps"
    ) || matches!(
        name,
        b".venv" | b".tox" | b".nox" | b".pnpm-store" | b".terraform" | b"__pypackages__"
    )
}

/// Packages ship their authors' settings, which act only on someone who works inside that package. The shell
/// and Septum are different: changing directory is enough.
fn reaches_dependencies(reader: Reader) -> bool {
    matches!(reader, Reader::Shell | Reader::Septum)
}

fn reader(parent: &[u8], name: &[u8], is_link: bool) -> Option<Reader> {
    by_name(name).or(match (parent, name) {
        (b".cargo", b"config" | b"config.toml") => Some(Reader::BuildTool),
        (b".yarn", b"plugins" | b"releases")
        | (b"gradle", b"wrapper")
        | (b".bundle", b"config") => Some(Reader::BuildTool),
        (b".github" | b".gitea" | b".forgejo", b"workflows" | b"actions") => Some(Reader::Ci),
        (b".config", b"mise") | (b"mise", b"config.toml" | b"conf.d") => Some(Reader::Shell),
        (b".gitlab", b"ci") => Some(Reader::Ci),
        (b".github", b"hooks") => Some(Reader::Agent),
        // A link in place of the directory would put those names anywhere.
        (_, b".cargo" | b".yarn" | b"gradle" | b".bundle") if is_link => Some(Reader::BuildTool),
        (_, b".github" | b".gitea" | b".forgejo" | b".gitlab") if is_link => Some(Reader::Ci),
        (_, b".config" | b"mise") if is_link => Some(Reader::Shell),
        _ => None,
    })
}

fn by_name(name: &[u8]) -> Option<Reader> {
    let undotted = name.strip_prefix(b".").unwrap_or(name);
    Some(match name {
        b"septum.toml" => Reader::Septum,
        b".gitmodules" | b".lfsconfig" | b".gitconfig" => Reader::Git,
        b".vscode" | b".idea" | b".zed" | b".helix" | b".devcontainer" | b".devcontainer.json" => {
            Reader::Editor
        }
        b".exrc"
        | b".nvimrc"
        | b".nvim.lua"
        | b".lazy.lua"
        | b".dir-locals.el"
        | b"rust-analyzer.toml" => Reader::Editor,
        b".vimrc" | b".lvimrc" | b".vim" | b".neoconf.json" | b".dir-locals-2.el" => Reader::Editor,
        b".fleet" | b".theia" | b".gitpod.yml" | b".replit" => Reader::Editor,
        _ if [".code-workspace", ".sublime-project", ".run.xml"]
            .iter()
            .any(|end| name.ends_with(end.as_bytes())) =>
        {
            Reader::Editor
        }
        b".gdbinit" | b".lldbinit" | b".pdbrc" | b".rprofile" | b".irbrc" | b".pryrc" => {
            Reader::Interpreter
        }
        b".rvmrc" | b".ghci" | b".iex.exs" | b".ocamlinit" => Reader::Interpreter,
        b".kiro" | b".roo" | b".continue" | b".amazonq" | b".qwen" | b".kilocode" => Reader::Agent,
        b".clinerules" | b".junie" | b".factory" | b".trae" | b".crush.json" | b"crush.json" => {
            Reader::Agent
        }
        b".claude" | b".mcp.json" | b".codex" | b".agents" | b".gemini" | b".cursor"
        | b".windsurf" => Reader::Agent,
        b".opencode" | b"opencode.json" | b"opencode.jsonc" | b".aider.conf.yml" => Reader::Agent,
        b".envrc" | b".envrc.local" | b".direnv" => Reader::Shell,
        b".mise" | b".rtx.toml" | b".autoenv" | b".autoenv.zsh" => Reader::Shell,
        _ if undotted.starts_with(b"mise.") && name.ends_with(b".toml") => Reader::Shell,
        b".bashrc" | b".bash_profile" | b".bash_login" | b".bash_logout" | b".bash_aliases" => {
            Reader::Interpreter
        }
        b".profile" | b".zshrc" | b".zshenv" | b".zprofile" | b".zlogin" => Reader::Interpreter,
        b".cirrus.yml" | b".semaphore" | b".tekton" | b"cloudbuild.yaml" | b"buildspec.yml" => {
            Reader::Ci
        }
        _ if undotted == b"appveyor.yml" => Reader::Ci,
        b"nuget.config" | b".corepack.env" | b".sbtopts" | b".jvmopts" => Reader::BuildTool,
        b".git-hooks" | b".overcommit.yml" | b"prek.toml" | b"hk.pkl" => Reader::HookManager,
        _ if [".huskyrc", ".lintstagedrc", "lint-staged.config.", ".simple-git-hooks."]
            .iter()
            .any(|start| name.starts_with(start.as_bytes())) =>
        {
            Reader::HookManager
        }
        b".gitlab-ci.yml" | b".circleci" | b".buildkite" | b".travis.yml" | b".drone.yml"
        | b"jenkinsfile" => Reader::Ci,
        b".woodpecker"
        | b".woodpecker.yml"
        | b"azure-pipelines.yml"
        | b"bitbucket-pipelines.yml" => Reader::Ci,
        b"rust-toolchain" | b"rust-toolchain.toml" | b".bazelrc" | b".bazeliskrc" | b".mvn" => {
            Reader::BuildTool
        }
        b".npmrc" | b".pnpmfile.cjs" | b".pnpmfile.mjs" | b"bunfig.toml" | b"pip.conf"
        | b"uv.toml" => Reader::BuildTool,
        _ if name.starts_with(b".yarnrc") => Reader::BuildTool,
        b".husky" | b".githooks" | b".pre-commit-config.yaml" | b".pre-commit-config.yml" => {
            Reader::HookManager
        }
        b".lefthook" | b".lefthook-local" => Reader::HookManager,
        _ if undotted.strip_prefix(b"lefthook").is_some_and(|rest| {
            matches!(
                rest.strip_prefix(b"-local").unwrap_or(rest),
                b".yml" | b".yaml" | b".toml" | b".json" | b".jsonc"
            )
        }) =>
        {
            Reader::HookManager
        }
        _ => return None,
    })
}
