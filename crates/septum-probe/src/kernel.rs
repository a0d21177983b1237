//! What the kernel says of a process, through `/proc` and the cgroup tree. All of it only reads.

use std::fs;
use std::path::{Path, PathBuf};

/// A process, by its directory in `/proc`.
pub struct Process(PathBuf);

impl Process {
    pub fn own() -> Self {
        Self("/proc/self".into())
    }

    /// The live process that has given itself `name`, in whatever namespace below this one.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|process| process.read("comm").trim_end() == name && process.is_alive())
    }

    /// The process `pid` and all that descend from it.
    pub fn family(pid: u32) -> Vec<Self> {
        let mut others: Vec<_> =
            Self::all().filter_map(|it| Some((it.status("PPid")?, it))).collect();
        let (mut family, mut done) = (vec![Self(format!("/proc/{pid}").into())], 0);
        while let Some(parent) = family.get(done).map(|parent| parent.0.clone()) {
            family.extend(others.extract_if(.., |(of, _)| parent.ends_with(of)).map(|(_, it)| it));
            done += 1;
        }
        family
    }

    pub fn is_alive(&self) -> bool {
        self.status("State").is_some_and(|state| !state.starts_with('Z'))
    }

    fn all() -> impl Iterator<Item = Self> {
        fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| Self(entry.path()))
    }

    pub fn pid(&self) -> Option<rustix::process::Pid> {
        rustix::process::Pid::from_raw(self.0.file_name()?.to_str()?.parse().ok()?)
    }

    pub fn seccomp_filters(&self) -> u64 {
        self.status("Seccomp_filters").and_then(|count| count.parse().ok()).unwrap_or(0)
    }

    /// The hard limits on address space, data, processes and CPU time.
    pub fn rlimits(&self) -> [u64; 4] {
        let limits = self.read("limits");
        ["Max address space", "Max data size", "Max processes", "Max cpu time"].map(|name| {
            let hard =
                limits.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1));
            hard.and_then(|hard| hard.parse().ok()).unwrap_or(u64::MAX)
        })
    }

    /// The tightest cap of a controller, `memory` or `pids`, on the process's cgroup or one above it.
    pub fn cap(&self, controller: &str) -> u64 {
        let caps = self
            .cap_files(controller)
            .into_iter()
            .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
        caps.min().unwrap_or(u64::MAX)
    }

    /// Where those caps would be written, in both versions of cgroups.
    pub fn cap_files(&self, controller: &str) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for line in self.read("cgroup").lines() {
            let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let file = match controllers {
                "memory" if controller == "memory" => "memory.limit_in_bytes".into(),
                _ if controllers.is_empty() || controllers == controller => {
                    format!("{controller}.max")
                }
                _ => continue,
            };
            let mount = Path::new("/sys/fs/cgroup").join(controllers);
            files.extend(
                Path::new(group.trim_start_matches('/'))
                    .ancestors()
                    .map(|group| mount.join(group).join(&file)),
            );
        }
        files
    }

    /// Whether the network namespace is known to have no route but over `lo`.
    pub fn loopback_only(&self) -> bool {
        let (v4, v6) = (self.read("net/route"), self.read("net/ipv6_route"));
        self.0.join("net/route").exists()
            && v4
                .lines()
                .skip(1)
                .chain(v6.lines())
                .all(|route| route.split_whitespace().any(|word| word == "lo"))
    }

    /// An IPv4 address of this machine other than loopback and link-local ones.
    pub fn network_address(&self) -> Option<std::net::Ipv4Addr> {
        let trie = self.read("net/fib_trie");
        let local = trie
            .lines()
            .zip(trie.lines().skip(1))
            .filter(|(_, next)| next.trim() == "/32 host LOCAL");
        let mut addresses = local
            .filter_map(|(line, _)| line.rsplit(' ').next()?.parse::<std::net::Ipv4Addr>().ok());
        addresses.find(|address| !address.is_loopback() && !address.is_link_local())
    }

    fn status(&self, key: &str) -> Option<String> {
        self.read("status")
            .lines()
            .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().into()))
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }
}

/// Differs between any two running kernels.
pub fn boot_id() -> std::io::Result<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id")
}
