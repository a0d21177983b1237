//! The part of the box that is the same for every project: system directories, `/dev`, `/tmp`.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use septum_jail::{Access, Entry, GATEWAY, Identity, Mount, Shell};

use super::Layout;
use crate::Result;

/// Shown read-only. Where one is a link, as `/bin` mostly is, the box has the same link.
const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/nix/store",
    "/nix/var/nix/profiles",
    "/run/current-system",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
];

/// Runtimes size their pools and heaps from these.
const SYSFS: &[&str] = &["/sys/devices/system", "/sys/kernel/mm"];

const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const QUEUES: &str = "/dev/mqueue";

pub(super) const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// Each box has its own, in memory.
pub(super) const TEMPORARY: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];

const LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/run", "/run"),
];

/// Sets init to work on this part, while the supervisor works out the rest.
pub(crate) fn begin(shell: &mut Shell, home: &Path, state: &Path) -> Result<Layout> {
    let may_bind_usr = septum_jail::landlock_abi() >= 9 && !state.starts_with("/usr");
    let mut system =
        System { may_bind_usr, layout: Layout::new(state), identity: shell.identity(), home };
    system.place();
    shell.prepare(system.layout.compile())?;
    // Only now, since it covers the backstage.
    system.layout.mount("/proc", Mount::Proc);
    Ok(system.layout)
}

struct System<'a> {
    layout: Layout,
    identity: Identity,
    home: &'a Path,
    /// Programs load sooner from a bind mount. It passes sockets, so Landlock must stop those.
    may_bind_usr: bool,
}

impl System<'_> {
    fn place(&mut self) {
        for directory in SYSTEM.iter().map(Path::new) {
            match fs::read_link(directory) {
                Ok(target) => self.layout.link(directory, target),
                // "Not a link", as opposed to "not there".
                Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => {
                    if directory == Path::new("/usr") && self.may_bind_usr {
                        self.layout.mount(
                            directory,
                            Mount::Bind { source: directory.into(), writable: false },
                        );
                    } else if let Ok(real) = directory.canonicalize() {
                        self.layout.view(directory, &real, &[]);
                    }
                }
                Err(_) => {}
            }
        }
        self.etc();
        for directory in SYSFS.iter().filter(|directory| Path::new(directory).is_dir()) {
            self.layout.mount(directory, Mount::Bind { source: directory.into(), writable: false });
        }
        for device in DEVICES {
            self.layout.device(device);
        }
        for (link, target) in LINKS {
            self.layout.link(link, target);
        }
        self.layout.mount("/dev/pts", Mount::Devpts);
        self.layout.mount(QUEUES, Mount::Queues);
        for temporary in TEMPORARY.map(Path::new) {
            let source = Path::new("tmp").join(temporary.to_string_lossy().replace('/', "-"));
            self.layout.directory(&source, 0o1777);
            self.layout.ours(temporary, source.clone(), source);
        }
        // Its presence tells a nested Septum where it is.
        self.layout.entry("/run/septum", Entry::Dir { mode: 0o755 });
        self.layout.grant("/", Access::Read);
        self.layout.grant("/dev", Access::Write);
        self.layout.grant(QUEUES, Access::Write);
        self.layout.grant("/proc", Access::Write);
    }

    fn etc(&mut self) {
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let mut files: Vec<(PathBuf, Vec<u8>)> = [
            ("resolv.conf", format!("nameserver {GATEWAY}\n")),
            (
                "hosts",
                format!("127.0.0.1 localhost\n127.0.0.1 {name}\n::1 localhost ip6-localhost\n"),
            ),
            // Other modules talk to daemons that the box cannot reach.
            ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
        ]
        .map(|(name, text)| (name.into(), text.into()))
        .into();
        files.extend(self.accounts());

        // Root's files appear to be nobody's here, and ssh refuses to include such a file.
        let included = fs::read_dir("/etc/ssh/ssh_config.d").into_iter().flatten().flatten();
        for entry in included.filter(|_| !self.identity.root) {
            let name = Path::new("ssh/ssh_config.d").join(entry.file_name());
            files.extend(fs::read(entry.path()).ok().map(|bytes| (name, bytes)));
        }
        // Chromium's own sandbox needs namespaces, which the box refuses.
        if Path::new("/etc/chromium.d").is_dir() {
            let flags = "export CHROMIUM_FLAGS=\"$CHROMIUM_FLAGS --no-sandbox\"\n";
            files.push(("chromium.d/septum".into(), flags.into()));
        }
        let entries =
            files.into_iter().map(|(name, bytes)| (name, Entry::File { bytes, mode: 0o644 }));
        self.layout.covered(Path::new("/etc"), Path::new("/etc"), entries.collect(), true);
        // Every program opens it, which takes longer through an overlay.
        let is_public = |file: fs::Metadata| file.is_file() && file.mode() & 0o004 != 0;
        if fs::symlink_metadata(LOADER_CACHE).is_ok_and(is_public) {
            self.layout.file(LOADER_CACHE, LOADER_CACHE);
        }
    }

    /// The account files, where they lack the caller, who may be a directory service's user, or
    /// give another home, which Java and ssh would use.
    fn accounts(&self) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
        let (uid, gid, home) = (self.identity.uid, self.identity.gid, self.home.display());
        let plain = |name: &String| name.chars().all(|c| c.is_ascii_graphic() && c != ':');
        let name = std::env::var("USER").ok().filter(plain).unwrap_or_else(|| "user".into());
        let lines = [
            ("passwd", uid, format!("{name}:x:{uid}:{gid}::{home}:/bin/sh\n")),
            ("group", gid, format!("{name}:x:{gid}:\n")),
        ];
        lines.into_iter().filter_map(|(file, id, line)| {
            let (known, id) =
                (fs::read(Path::new("/etc").join(file)).unwrap_or_default(), id.to_string());
            let is_caller = |line: &&[u8]| field(line, 2) == Some(id.as_bytes());
            let Some(listed) = known.split(|&byte| byte == b'\n').find(is_caller) else {
                return Some((file.into(), [line.as_bytes(), &known].concat()));
            };
            let home = self.home.as_os_str().as_bytes();
            field(listed, 5).filter(|theirs| *theirs != home && !home.contains(&b':'))?;
            let mut fields: Vec<_> = listed.split(|&byte| byte == b':').collect();
            fields[5] = home;
            let moved = fields.join(&b':');
            let lines = known.split(|&byte| byte == b'\n');
            let lines: Vec<_> = lines.map(|it| if it == listed { &moved } else { it }).collect();
            Some((file.into(), lines.join(&b'\n')))
        })
    }
}

fn field(line: &[u8], number: usize) -> Option<&[u8]> {
    line.split(|&byte| byte == b':').nth(number)
}
