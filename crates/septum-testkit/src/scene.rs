//! A user, a home and a project that exist for one test.

use std::ffi::OsStr;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Ran, Running, Terminal};

/// Who the commands run as when the tests run as root. No account has this id.
const ORDINARY: u32 = 42_420;

/// Commands start in `project`, with a clean environment and `septum` on their `PATH`.
pub struct Scene {
    /// Holds the home. No box sees it.
    pub root: PathBuf,
    pub home: PathBuf,
    /// `~/project`, empty at first.
    pub project: PathBuf,
    /// Septum's state, at its usual place in the home.
    pub state: PathBuf,
    user: Option<u32>,
    _directory: TempDir,
}

impl Scene {
    /// For an ordinary user, whoever runs the tests.
    pub fn new() -> Self {
        Self::for_user(crate::is_root().then_some(ORDINARY))
    }

    /// For root, if that is who runs the tests. Otherwise the test is reported as skipped.
    pub fn as_root() -> Option<Self> {
        if !crate::is_root() {
            crate::skip("it needs root");
        }
        crate::is_root().then(|| Self::for_user(None))
    }

    /// As [`Self::new`], with the project a git repository that has `README` in one commit.
    pub fn with_git() -> Self {
        let scene = Self::new();
        scene.sh("git init -q; echo readme > README; git add .; git commit -qm first").ok();
        scene
    }

    fn for_user(user: Option<u32>) -> Self {
        let directory = tempfile::Builder::new().prefix("septum-test-").tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        let home = root.join("home");
        let (project, state) = (home.join("project"), home.join(".local/state/septum"));
        fs::create_dir_all(&project).unwrap();
        fs::create_dir(root.join("bin")).unwrap();
        for path in [&root, &root.join("bin"), &home, &project] {
            lchown(path, user, user).unwrap();
        }
        let scene = Self { root, home, project, state, user, _directory: directory };

        // The build directory may be closed to that user. A copy made by this process could be
        // held open for writing by another test's fork, and then not be executable.
        let built = env::current_exe().unwrap().parent().unwrap().with_file_name("septum");
        let binary = env::var_os("SEPTUM_TEST_BINARY").map_or(built, PathBuf::from);
        if fs::hard_link(&binary, scene.binary()).is_err() {
            Ran::of(Command::new("cp").arg(binary).arg(scene.binary())).ok();
        }
        // Left to itself, git goes on in the background after a commit, with a lock file in the tree.
        let git = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
            [gc]\nautoDetach = false\n";
        scene.write("../.gitconfig", git);
        scene
    }

    pub fn binary(&self) -> PathBuf {
        self.root.join("bin/septum")
    }

    /// A command on the host, as the scene's user.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}/bin:/usr/local/bin:/usr/bin:/bin", self.root.display());
        command.env_clear().env("PATH", path).env("HOME", &self.home).env("LANG", "C.UTF-8");
        command.env("USER", "test").current_dir(&self.project);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a script on the host. It stops at the first failure.
    pub fn sh(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-ec", script]))
    }

    pub fn septum(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(self.binary()).args(arguments))
    }

    /// Runs a script under `septum run`. It stops at the first failure.
    pub fn run(&self, script: &str) -> Ran {
        self.run_with(&[], script)
    }

    pub fn run_with(&self, options: &[&str], script: &str) -> Ran {
        self.spawn(options, script).wait()
    }

    /// As [`Self::run_with`], without waiting.
    pub fn spawn(&self, options: &[&str], script: &str) -> Running {
        let mut command = self.command(self.binary());
        Running::spawn(command.arg("run").args(options).args(["--", "bash", "-ec", script]))
    }

    /// Starts a run that stays up, and gives its id. It is stopped with the scene.
    pub fn start(&self, options: &[&str]) -> String {
        self.septum(&[&["start"], options].concat()).ok().to_owned()
    }

    /// Runs a script in a run that stays up.
    pub fn exec(&self, run: &str, script: &str) -> Ran {
        self.septum(&["exec", run, "--", "bash", "-ec", script])
    }

    /// Whether `strace` works here. If not, the test is reported as skipped.
    pub fn can_trace(&self) -> bool {
        let works = self.sh("strace -o /dev/null true").code == 0;
        if !works {
            crate::skip("it needs strace");
        }
        works
    }

    /// The audit records of the project's latest run.
    pub fn log(&self) -> Vec<serde_json::Value> {
        self.septum(&["log", "--json"]).json_lines()
    }

    /// An interactive shell on the host, on a terminal of its own.
    pub fn terminal(&self) -> Terminal {
        Terminal::open(self.command("setsid"), self.user)
    }

    /// Writes a file and its directories, as the user's. `path` starts at the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        let new: Vec<&Path> = path.ancestors().take_while(|path| !path.exists()).collect();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        new.iter().for_each(|path| lchown(path, self.user, self.user).unwrap());
    }

    /// As [`Self::write`], for a file that is to be run. Written by this process, it could be held
    /// open by another test's fork, and then not be executable.
    pub fn program(&self, path: impl AsRef<OsStr>, source: &str) {
        let install = r#"printf %s "$0" | install -D /dev/stdin "$1""#;
        Ran::of(self.command("sh").args(["-c", install, source]).arg(path)).ok();
    }

    /// A file on the host, if it exists. `path` starts at the project.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        let bytes = fs::read(self.project.join(path)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Default for Scene {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        for live in fs::read_dir(self.state.join("live")).into_iter().flatten().flatten() {
            let id = live.path().file_stem().unwrap_or_default().to_owned();
            Ran::of(self.command(self.binary()).current_dir("/").arg("stop").arg(id));
        }
        if !crate::is_root() {
            Ran::of(Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.root));
        }
    }
}
