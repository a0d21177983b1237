//! Seeded random policies, each tried on every request of a small world.

use septum_policy::{Capability, Objections, Policy, Reach, Request, Verdict, decide, reach};

use crate::{exec, net, policy, standing};

const SEEDS: u64 = 150;

const HOSTS: [&str; 4] = ["a.test", "b.a.test", "c.test", "localhost"];
const COMMANDS: [&str; 7] = ["git", "git push", "git push -f", "rm -rf", "npm", "npm test", "node"];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<'a>(&mut self, from: &[&'a str]) -> &'a str {
        from[self.below(from.len())]
    }

    fn net_rule(&mut self) -> String {
        let methods = self.pick(&["", "", "GET ", "POST,PUT "]);
        let host = self.pick(&["*", "*.test", "*.a.test", "a.test", "c.test", "localhost"]);
        let port = self.pick(&["", "", ":22", ":*"]);
        format!("{methods}{host}{port}{}", self.pick(&["", "", "/v1/**", "/v1/x"]))
    }

    fn line(&mut self, keys: &[&str]) -> Policy {
        let key = self.pick(keys);
        let entry = match key.split('.').next() {
            Some("network") => self.net_rule(),
            Some("commands") => self.pick(&COMMANDS).to_owned(),
            Some("mcp") => self.pick(&["read_file", "run_command"]).to_owned(),
            _ => self.pick(&["src", "*.pem", "**"]).to_owned(),
        };
        policy(&format!("{key} = ['{entry}']"))
    }

    fn policy(&mut self) -> Policy {
        let keys = [
            "network.allow",
            "network.allow",
            "network.allow",
            "network.ask",
            "network.deny",
            "commands.allow",
            "commands.ask",
            "commands.deny",
            "mcp.tools",
            "files.hide",
        ];
        let mut merged = Policy::default();
        (0..self.below(9)).for_each(|_| merged.merge(self.line(&keys)));
        merged
    }
}

fn world() -> Vec<Request> {
    let mut all = Vec::new();
    for host in HOSTS {
        all.push(net(host));
        for port in [22, 443] {
            all.push(net(&format!("{host}:{port}")));
            for (method, path) in
                [("GET", "/"), ("GET", "/v1/x"), ("POST", "/v1/y"), ("PUT", "//V1/x")]
            {
                all.push(net(&format!("{method} {host}:{port}{path}")));
            }
        }
    }
    all.extend(
        [
            "/b/git git push -f",
            "/b/git git log",
            "/b/rm rm -fr x",
            "/b/node node npm test",
            "/b/ls git",
        ]
        .map(exec),
    );
    for name in ["src/a", "k.pem", "read_file", "run_command"] {
        all.extend(
            [Capability::FilesystemRead, Capability::ToolCall].map(|c| Request::new(c, name, "x")),
        );
    }
    all
}

fn verdicts(policy: &Policy, objections: &Objections, world: &[Request]) -> Vec<Verdict> {
    let leases = policy.leases();
    world
        .iter()
        .map(|request| decide(standing(policy, &leases), request, objections).verdict())
        .collect()
}

/// Also checks that the change often had an effect, so that the property is not met idly.
fn never_widens(change: impl Fn(&mut Random, &mut Policy, &mut Objections)) {
    let (world, mut narrowed) = (world(), 0);
    for seed in 0..SEEDS {
        let mut random = Random(seed);
        let (mut policy, mut objections) = (random.policy(), Objections::default());
        let before = verdicts(&policy, &objections, &world);
        change(&mut random, &mut policy, &mut objections);
        let after = verdicts(&policy, &objections, &world);
        for ((before, after), request) in before.iter().zip(&after).zip(&world) {
            assert!(after >= before, "seed {seed}: {before:?} became {after:?} for {request:?}");
        }
        narrowed += u64::from(before != after);
    }
    assert!(narrowed > SEEDS / 5, "only {narrowed} cases had an effect");
}

#[test]
fn adding_a_rule_never_widens() {
    never_widens(|random, policy, _| {
        policy.merge(random.line(&["network.deny", "commands.deny", "commands.ask", "files.hide"]));
    });
}

#[test]
fn rego_never_widens() {
    never_widens(|random, _, objections| {
        [&mut objections.ask, &mut objections.deny][random.below(2)].push("a reason".into());
    });
}

#[test]
fn an_untrusted_file_never_widens() {
    never_widens(|random, policy, _| drop(policy.narrow(random.policy())));
}

#[test]
fn adding_an_ask_rule_never_allows_more_unasked() {
    let world: Vec<_> = world().into_iter().filter(|request| !request.is_resolve()).collect();
    for seed in 0..SEEDS {
        let mut random = Random(seed);
        let mut policy = random.policy();
        let before = verdicts(&policy, &Objections::default(), &world);
        policy.merge(random.line(&["network.ask"]));
        for (before, after) in before.iter().zip(verdicts(&policy, &Objections::default(), &world))
        {
            assert!(after != Verdict::Allow || *before == Verdict::Allow, "seed {seed}");
        }
    }
}

/// Whatever may pass unseen would also have been allowed had it been seen.
#[test]
fn an_opaque_connection_hides_nothing_from_a_rule() {
    let (world, mut opaque) = (world(), 0);
    for seed in 0..SEEDS {
        let policy = Random(seed).policy();
        let verdicts = verdicts(&policy, &Objections::default(), &world);
        let connects = world
            .iter()
            .zip(&verdicts)
            .filter(|(r, v)| r.operation == "connect" && **v == Verdict::Allow);
        for (connect, _) in connects {
            let (host, port) =
                (connect.details.host.as_ref().unwrap(), connect.details.port.unwrap());
            assert_eq!(
                reach(standing(&policy, &policy.leases()), &host.parse().unwrap(), port),
                Reach::Whole
            );
            let on_it = world
                .iter()
                .zip(&verdicts)
                .filter(|(r, _)| r.resource.starts_with(&connect.resource));
            on_it.for_each(|(request, verdict)| {
                assert_eq!(*verdict, Verdict::Allow, "seed {seed}: {request:?}")
            });
            opaque += 1;
        }
    }
    assert!(opaque > 20);
}
