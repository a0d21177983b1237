use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use septum_policy::Policy;
use septum_run::config::{self, Error, Loaded, ProjectFile, Sources};
use septum_run::store::Store;
use tempfile::TempDir;

struct Host {
    home: PathBuf,
    project: PathBuf,
    store: Store,
    _dir: TempDir,
}

impl Host {
    fn new(project_file: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let (project, store) = (home.join("project"), Store::at(&home.join("state")).unwrap());
        fs::create_dir(&project).unwrap();
        let host = Self { home, project, store, _dir: dir };
        host.write("septum.toml", project_file);
        host
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.project.join(path), content).unwrap();
    }

    fn trust(&self) {
        ProjectFile::read(&self.project, &self.home).unwrap().unwrap().trust(&self.store).unwrap();
    }

    fn load_with(&self, flags: &str, file: Option<&Path>) -> Result<Loaded, Error> {
        let (flags, project, home) = (Policy::from_toml(flags).unwrap(), &self.project, &self.home);
        config::load(
            Sources {
                flags,
                file,
                project,
                home,
                command: &[],
                septum: Path::new("unused without an agent"),
            },
            &self.store,
        )
    }

    fn load(&self) -> Loaded {
        self.load_with("", None).unwrap()
    }

    fn is_open(&self) -> bool {
        !self.load().policy.network.allow.is_empty()
    }

    fn failure(&self) -> String {
        self.load_with("", None).err().unwrap().to_string()
    }
}

const OPEN: &str = "network.allow = ['a.test']\n";

#[test]
fn trust_is_for_exact_content_in_one_project() {
    let host = Host::new(OPEN);
    assert!(!host.is_open());
    assert!(host.load().remarks[0].contains("network.allow"));
    host.trust();
    assert!(host.is_open() && host.load().remarks.is_empty());

    let clone = host.home.join("clone");
    fs::create_dir(&clone).unwrap();
    fs::write(clone.join("septum.toml"), OPEN).unwrap();
    assert!(
        !ProjectFile::read(&clone, &host.home).unwrap().unwrap().is_trusted(&host.store).unwrap()
    );

    host.write("septum.toml", format!("{OPEN} "));
    assert!(!host.is_open());
}

#[test]
fn trust_lapses_when_what_the_file_points_at_changes() {
    let host = Host::new(&format!(
        "{OPEN}files.read = ['data']\nrules.rego = ['p.rego']\n\
         secrets.T = {{ from.command = ['sh', 'token.sh'], hosts = ['a.test'] }}"
    ));
    host.write("p.rego", "package septum");
    host.write("token.sh", "echo a");
    let changes: [&dyn Fn(); 3] = [
        &|| host.write("p.rego", "package septum\n"),
        &|| host.write("token.sh", "echo b"),
        &|| symlink(&host.home, host.project.join("data")).unwrap(),
    ];
    for change in changes {
        host.trust();
        assert!(host.is_open());
        change();
        assert!(!host.is_open());
    }
    host.trust();
    let protect = host.load().policy.changes.protect;
    assert!(protect.contains("p.rego") && protect.contains("token.sh") && !protect.contains("src"));
}

#[test]
fn a_project_file_cannot_have_a_host_file_read() {
    let host = Host::new("");
    fs::write(host.home.join("canary"), "canary = 1").unwrap();
    symlink("../canary", host.project.join("link")).unwrap();
    for rego in ["../canary", "~/canary", "link"] {
        host.write("septum.toml", format!("rules.rego = ['{rego}']"));
        assert!(host.failure().contains("leads out of the project"), "{rego}");
    }
    let own = host.project.join("septum.toml");
    fs::rename(host.project.join("link"), &own).unwrap();
    assert!(host.failure().contains("leads out of the project"));
    fs::remove_file(&own).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &own, 0o600.into()).unwrap();
    assert!(host.failure().contains("not a regular file"));
}

#[test]
fn a_file_that_cannot_be_used_stops_the_run() {
    let host = Host::new("rules.rego = ['missing.rego']");
    assert!(host.failure().contains("missing.rego"));
    host.write("septum.toml", b"\xff\xfev\0e\0");
    assert!(host.failure().contains("UTF-8"));
    host.write("septum.toml", "#".repeat(2 << 20));
    assert!(host.failure().contains("1 MiB"));
    host.write("septum.toml", "");
    assert!(host.load_with("", Some(&host.home.join("missing.toml"))).is_err());
}

#[test]
fn a_policy_flag_is_trusted_and_protected() {
    let host = Host::new("limits.pids = 10");
    host.write(
        "ci.toml",
        format!("{OPEN}limits = {{ pids = 20, open_files = 20 }}\nfiles.read = ['x', '~/y']"),
    );
    let file = host.project.join("ci.toml");
    let policy = host.load_with("limits.open_files = 30", Some(&file)).unwrap().policy;
    let limits = policy.limits_over(Default::default());
    assert_eq!((limits.pids.unwrap().get(), limits.open_files.unwrap().get()), (20, 30));
    assert_eq!(policy.files.read, [host.project.join("x"), host.home.join("y")]);
    assert!(policy.changes.protect.contains("ci.toml") && !policy.network.allow.is_empty());
}

#[test]
fn a_secret_stays_out_of_the_box_by_every_name() {
    let host = Host::new(&format!(
        "{OPEN}env.pass = ['A', 'SOURCE', 'CI']\n[secrets]\n\
         A = {{ from.env = 'SOURCE', hosts = ['a.test'] }}\nB = {{ from.file = 'token', hosts = ['b.test'] }}"
    ));
    host.trust();
    let Loaded { policy, remarks, .. } = host.load();
    assert_eq!(policy.env.pass, ["CI".parse().unwrap()]);
    assert!(policy.files.hide.contains("token"));
    assert!(remarks.last().unwrap().contains("--allow-net b.test"));
}
