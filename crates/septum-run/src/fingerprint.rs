//! A run's own fingerprint, from what was really enforced on this host under this policy.
//!
//! Where the taxonomy gives a mechanism a range, the lower figure is taken.

use std::path::Path;

use septum_policy::{Mode, NetRule, Policy};
use septum_taxonomy::Strength::{Cooperative, Kernel, Software, Structural};
use septum_taxonomy::{Fingerprint, Layer, Strength};
use serde::Serialize;

/// What holds for one run. The namespaces, the gate and the signed log are not listed: no run
/// starts without them.
#[derive(Clone, Copy, Debug)]
pub struct Enforced<'a> {
    pub policy: &'a Policy,
    /// The caller's real home, to tell whether a granted path takes in credentials.
    pub home: &'a Path,
    /// The mode in force, which may not be the one in the policy.
    pub mode: Mode,
    pub seccomp: bool,
    pub landlock: bool,
    /// A cgroup caps both memory and processes. Otherwise rlimits and the watchdog do.
    pub cgroup: bool,
    /// Each exec is decided and recorded.
    pub execs_recorded: bool,
    /// An agent keeps a login of its own inside the box.
    pub login_inside: bool,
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
const SECRET_WORDS: &str = "TOKEN SECRET PASSWORD PASSWD PASSPHRASE KEY APIKEY CREDENTIALS PAT";
/// Where credentials are usually kept, beneath the home.
const SECRET_PATHS: &str = ".ssh .aws .azure .gnupg .kube .netrc .npmrc .pypirc .git-credentials \
    .docker/config.json .cargo/credentials.toml .config/gh .config/gcloud";

impl Enforced<'_> {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(Layer::ALL.map(|layer| Some(self.reason(layer).strength)))
    }

    pub fn reason(&self, layer: Layer) -> Reason {
        let (strength, because, raise) = match layer {
            Layer::Compute => self.compute(),
            Layer::Resources if self.cgroup => (Kernel, "a cgroup caps the run", None),
            Layer::Resources => (
                Software,
                "rlimits and a watchdog cap the run",
                Some("run in a systemd user session, or in a delegated cgroup"),
            ),
            Layer::Filesystem if self.mode == Mode::Live => {
                (Kernel, "a fresh root, with the real project writable", Some("use --staged"))
            }
            Layer::Filesystem => (Structural, "a fresh root, with writes going to a stage", None),
            Layer::Network => self.network(),
            Layer::Credentials => self.credentials(),
            Layer::Governance => (Software, "policy decides each request and each change", None),
            Layer::Audit if self.execs_recorded => {
                (Kernel, "a signed chain of every request", None)
            }
            Layer::Audit => (
                Cooperative,
                "commands are not recorded",
                Some("run where no other program holds the seccomp listener"),
            ),
        };
        Reason { layer, strength, because, raise }
    }

    fn compute(&self) -> Judged {
        match (self.seccomp, self.landlock) {
            (true, true) => (Kernel, "namespaces, seccomp and Landlock", None),
            (true, false) => (Kernel, "namespaces and seccomp", None),
            (false, true) => (Kernel, "namespaces and Landlock", None),
            (false, false) => {
                (Software, "namespaces alone", Some("use a kernel with seccomp or Landlock"))
            }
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
        let passed = env.pass.iter().filter(|name| std::env::var_os(name).is_some());
        let mut variables =
            passed.chain(env.set.keys()).filter(|name| !secrets.contains_key(*name));
        if variables.any(|name| names_a_secret(name)) {
            (Cooperative, "a secret is passed as it is", Some("bind it with --secret NAME@HOST"))
        } else if files.read.iter().chain(&files.write).any(|path| self.holds_secrets(path)) {
            (Cooperative, "a granted path holds credentials", Some("grant a narrower path"))
        } else if self.login_inside {
            (
                Cooperative,
                "the agent's own login is inside",
                Some("use an API key, bound as a secret"),
            )
        } else if secrets.is_empty() {
            (Kernel, "credentials are filtered out or hidden", Some("bind a secret with --secret"))
        } else {
            (Structural, "secrets are added outside the box", None)
        }
    }

    fn holds_secrets(&self, granted: &Path) -> bool {
        SECRET_PATHS.split(' ').map(|path| self.home.join(path)).any(|secret| {
            (secret.starts_with(granted) || granted.starts_with(&secret)) && secret.exists()
        })
    }
}

type Judged = (Strength, &'static str, Option<&'static str>);

fn names_a_secret(variable: &str) -> bool {
    variable
        .split('_')
        .any(|word| SECRET_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(policy: &str, change: fn(&mut Enforced)) -> String {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".ssh")).unwrap();
        let policy = toml::from_str(&policy.replace('~', home.path().to_str().unwrap())).unwrap();
        let mut enforced = Enforced {
            policy: &policy,
            home: home.path(),
            mode: Mode::Staged,
            seccomp: true,
            landlock: true,
            cgroup: true,
            execs_recorded: true,
            login_inside: false,
        };
        change(&mut enforced);
        enforced.fingerprint().to_string()
    }

    #[test]
    fn what_the_host_lacks_lowers_its_layer() {
        assert_eq!(fingerprint("", |_| {}), "3/3/4/4/3/2/3");
        assert_eq!(fingerprint("", |e| (e.seccomp, e.landlock) = (false, false)), "2/3/4/4/3/2/3");
        assert_eq!(fingerprint("", |e| e.cgroup = false), "3/2/4/4/3/2/3");
        assert_eq!(fingerprint("", |e| e.mode = Mode::Live), "3/3/3/4/3/2/3");
        assert_eq!(fingerprint("", |e| e.login_inside = true), "3/3/4/4/1/2/3");
        assert_eq!(fingerprint("", |e| e.execs_recorded = false), "3/3/4/4/3/2/1");
    }

    #[test]
    fn what_the_policy_opens_lowers_its_layer() {
        let bound = "secrets.A_TOKEN = { from = { env = 'A_TOKEN' }, hosts = ['api.test'] }";
        for (policy, expected) in [
            ("network.allow = ['api.test']", "3/3/4/2/3/2/3"),
            ("network.ask = ['*']", "3/3/4/2/3/2/3"),
            ("network.sockets = ['/run/db.sock']", "3/3/4/2/3/2/3"),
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
