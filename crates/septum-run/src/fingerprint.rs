//! A run's own fingerprint, from what was really enforced on this host under this policy.
//!
//! Where the taxonomy gives a mechanism a range, the lower figure is taken.

use std::path::Path;

use septum_policy::{Grant, Lease, Mode, NetRule, Policy};
use septum_taxonomy::Strength::{Cooperative, Kernel, Software, Structural};
use septum_taxonomy::{Fingerprint, Layer, Strength};
use serde::Serialize;

use crate::authority::Scrubber;
use crate::store::RunDir;

/// What holds for one run. Namespaces, seccomp, Landlock, the gate and the signed log are not
/// listed: no run starts without them.
#[derive(Clone, Copy, Debug)]
pub struct Enforced<'a> {
    pub policy: &'a Policy,
    /// The caller's real home, to tell whether a granted path takes in credentials.
    pub home: &'a Path,
    /// The mode in force, which may not be the one in the policy.
    pub mode: Mode,
    /// A cgroup caps both memory and processes. Otherwise rlimits and the watchdog do.
    pub cgroup: bool,
}

/// Why one layer scores what it does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reason {
    pub layer: Layer,
    pub strength: Strength,
    pub because: &'static str,
    /// What would raise it, if anything within Septum can.
    pub raise: Option<&'static str>,
}

/// Words that mark a variable as a credential, wherever they stand in its name.
const SECRET_WORDS: &str = "TOKEN SECRET PASSWORD PASSWD PASSPHRASE KEY APIKEY CREDENTIALS PAT PWD";
/// Where credentials are usually kept, beneath the home.
const SECRET_PATHS: &str = ".ssh .aws .azure .gnupg .kube .netrc .npmrc .pypirc .git-credentials \
    .docker/config.json .cargo/credentials.toml .config/gh .config/gcloud";
/// The sockets of daemons that start any program for whoever asks: container engines, D-Bus,
/// systemd, tmux and X11.
const LAUNCHERS: &str = "docker.sock podman.sock containerd.sock crio.sock buildkitd.sock \
    unix.socket libvirt-sock bus system_bus_socket systemd/private";
const LAUNCHER_DIRECTORIES: [&str; 2] = ["tmux-", ".X11-unix"];

impl Enforced<'_> {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(Layer::ALL.map(|layer| Some(self.reason(layer).strength)))
    }

    pub fn reason(&self, layer: Layer) -> Reason {
        let (strength, because, raise) = match layer {
            _ if self.policy.network.sockets.iter().any(|socket| launches(socket)) => (
                Cooperative,
                "a granted socket starts programs outside the box",
                Some("do not grant that socket"),
            ),
            Layer::Compute => (Kernel, "namespaces, seccomp and Landlock", None),
            Layer::Resources => self.resources(),
            Layer::Filesystem if self.mode == Mode::Live => {
                (Kernel, "a fresh root, with the real project writable", Some("use --staged"))
            }
            Layer::Filesystem => (Structural, "a fresh root, with writes going to a stage", None),
            Layer::Network => self.network(),
            Layer::Credentials => self.credentials(),
            Layer::Governance => (Software, "policy decides each request and each change", None),
            Layer::Audit => (Kernel, "a signed chain of every request", None),
        };
        Reason { layer, strength, because, raise }
    }

    fn resources(&self) -> Judged {
        let beyond_the_machine = |asked: septum_policy::Size| {
            let system = rustix::system::sysinfo();
            asked.0 >= system.totalram * u64::from(system.mem_unit)
        };
        if self.policy.limits_over(Default::default()).memory.is_some_and(beyond_the_machine) {
            (Software, "the memory limit is more than the machine has", Some("lower --memory"))
        } else if self.cgroup {
            (Kernel, "a cgroup caps the run", None)
        } else {
            (
                Software,
                "rlimits and a watchdog cap the run",
                Some("run in a systemd user session, or in a delegated cgroup"),
            )
        }
    }

    fn network(&self) -> Judged {
        let Policy { network, tools, plan, secrets, .. } = self.policy;
        let commands = tools.values().chain(plan.iter().filter_map(|step| step.check.as_ref()));
        let mut allowed =
            network.allow.iter().chain(commands.flat_map(|tool| &tool.network)).peekable();
        let any_way_out = allowed.peek().is_some()
            || !(network.ask.is_empty()
                && network.sockets.is_empty()
                && network.publish.is_empty()
                && secrets.is_empty());
        if allowed.any(NetRule::is_any_host) {
            (Cooperative, "every public host is allowed", Some("name hosts in place of '*'"))
        } else if any_way_out {
            (Software, "only what is listed can be reached", Some("grant no host, port or socket"))
        } else {
            (Structural, "there is no network", None)
        }
    }

    fn credentials(&self) -> Judged {
        let Policy { env, files, secrets, .. } = self.policy;
        let passed = env.pass.iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
        let set = env.set.iter().map(|(name, value)| (name, value.clone()));
        let mut variables = passed.chain(set).filter(|(name, _)| !secrets.contains_key(*name));
        if variables.any(|(name, value)| self.is_secret(name, &value)) {
            (Cooperative, "a secret is passed as it is", Some("bind it with --secret NAME@HOST"))
        } else if files.read.iter().chain(&files.write).any(|path| self.holds_secrets(path)) {
            (Cooperative, "a granted path holds credentials", Some("grant a narrower path"))
        } else if !self.policy.state.shared.is_empty() {
            (
                Cooperative,
                "the agent's own login is inside",
                Some("use an API key, bound as a secret"),
            )
        } else if self.mode == Mode::Live {
            // An editor's save takes the cover off a secret-bearing file for a moment.
            (Software, "the supervisor keeps the project's secrets covered", Some("use --staged"))
        } else if secrets.is_empty() {
            (Kernel, "credentials are filtered out or hidden", Some("bind a secret with --secret"))
        } else {
            (Structural, "secrets are added outside the box", None)
        }
    }

    /// By its name, or because the log would hide its value, as it does a password in a URL.
    fn is_secret(&self, name: &str, value: &str) -> bool {
        let known = |word: &str| SECRET_WORDS.split(' ').any(|it| it.eq_ignore_ascii_case(word));
        let line = format!("{name}={value}");
        let mut scrubbed = line.clone();
        Scrubber::new(self.policy).scrub(&mut scrubbed);
        (name != "PWD" && name.split('_').any(known)) || scrubbed != line
    }

    fn holds_secrets(&self, granted: &Path) -> bool {
        SECRET_PATHS.split(' ').map(|path| self.home.join(path)).any(|secret| {
            (secret.starts_with(granted) || granted.starts_with(&secret)) && secret.exists()
        })
    }
}

type Judged = (Strength, &'static str, Option<&'static str>);

/// Lowers the fingerprint that `ls` shows, if a lease granted after the start opens the network.
/// It stays lower when the lease ends: what left meanwhile has left.
pub(crate) fn note_lease(run: impl FnOnce() -> Option<RunDir>, lease: &Lease) {
    let Grant::Net(rule) = &lease.grant else { return };
    let ceiling = Some(if rule.is_any_host() { Cooperative } else { Software });
    let lower = |text: &str| {
        let Fingerprint(mut layers) = text.parse().ok()?;
        layers[Layer::Network as usize] = layers[Layer::Network as usize].min(ceiling);
        Some(Fingerprint(layers).to_string())
    };
    // The lease is in the log by now, so a failure here loses no record.
    let _ = run().map(|run| {
        run.update(|meta| meta.fingerprint = meta.fingerprint.as_deref().and_then(lower))
    });
}

fn launches(socket: &Path) -> bool {
    [socket.to_owned(), socket.canonicalize().unwrap_or_default()].iter().any(|path| {
        let directory = path.parent().and_then(Path::file_name).unwrap_or_default();
        LAUNCHERS.split(' ').any(|name| path.ends_with(name))
            || LAUNCHER_DIRECTORIES.iter().any(|it| directory.to_string_lossy().starts_with(it))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(policy: &str, change: fn(&mut Enforced)) -> String {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".ssh")).unwrap();
        let policy = toml::from_str(&policy.replace('~', home.path().to_str().unwrap())).unwrap();
        let mut enforced =
            Enforced { policy: &policy, home: home.path(), mode: Mode::Staged, cgroup: true };
        change(&mut enforced);
        enforced.fingerprint().to_string()
    }

    #[test]
    fn what_the_host_lacks_lowers_its_layer() {
        assert_eq!(fingerprint("", |_| {}), "3/3/4/4/3/2/3");
        assert_eq!(fingerprint("", |e| e.cgroup = false), "3/2/4/4/3/2/3");
        assert_eq!(fingerprint("", |e| e.mode = Mode::Live), "3/3/3/4/2/2/3");
    }

    #[test]
    fn what_the_policy_opens_lowers_its_layer() {
        let bound = "secrets.A_TOKEN = { from = { env = 'A_TOKEN' }, hosts = ['api.test'] }";
        for (policy, expected) in [
            ("network.allow = ['api.test']", "3/3/4/2/3/2/3"),
            ("network.ask = ['*']", "3/3/4/2/3/2/3"),
            ("network.sockets = ['~/db.sock']", "3/3/4/2/3/2/3"),
            ("network.sockets = ['~/run/docker.sock']", "1/1/1/1/1/1/1"),
            ("network.sockets = ['~/tmux-1000/default']", "1/1/1/1/1/1/1"),
            ("limits.memory = '900000GiB'", "3/2/4/4/3/2/3"),
            ("state.shared = ['.agent/login.json']", "3/3/4/4/1/2/3"),
            ("env.set.PGPASSWORD = 'hunter22'", "3/3/4/4/1/2/3"),
            ("env.set.DATABASE_URL = 'postgres://me:pw@db.test/app'", "3/3/4/4/1/2/3"),
            ("env.set.DATABASE_URL = 'postgres://db.test:5432/app'", "3/3/4/4/3/2/3"),
            ("network.deny = ['api.test']", "3/3/4/4/3/2/3"),
            ("network.allow = ['api.test', 'GET *']", "3/3/4/1/3/2/3"),
            ("tools.fetch = { argv = ['x'], network = ['*'] }", "3/3/4/1/3/2/3"),
            (bound, "3/3/4/2/4/2/3"),
            (&format!("{bound}\nenv.set.db_password = 'x'"), "3/3/4/2/1/2/3"),
            ("env.set.KEYBOARD = 'x'\nenv.pass = ['PATH', 'SEPTUM_UNSET_TOKEN']", "3/3/4/4/3/2/3"),
            ("files.read = ['~']", "3/3/4/4/1/2/3"),
            ("files.read = ['~/.ssh/id_ed25519']", "3/3/4/4/1/2/3"),
            ("files.read = ['~/.ssh-notes', '~/.aws']", "3/3/4/4/3/2/3"),
        ] {
            assert_eq!(fingerprint(policy, |_| {}), expected, "{policy}");
        }
    }
}
