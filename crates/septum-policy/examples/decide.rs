//! Times `decide` on a policy of realistic size. Prints nanoseconds for each kind of request.
//!
//! `cargo run --release -p septum-policy --example decide`

use std::hint::black_box;
use std::time::{Instant, SystemTime};

use septum_policy::{Capability, Objections, Policy, Request, Standing, Subject, decide};

const POLICY: &str = r#"
[network]
allow = [
  "GET,HEAD packages.example.com", "GET,HEAD files.example.com/packages/**", "*.example.org",
  "db.example.com:5432", "localhost:6379", "git.example.com", "api.example.com/v1/**",
]
ask = ["POST api.example.com/v1/deploys/**"]
deny = ["DELETE api.example.com", "api.example.com/v1/admin/**", "ads.example.org"]

[commands]
deny = ["git push --force", "rm -rf /", "npm publish", "cargo publish"]
ask = ["terraform apply", "kubectl delete"]
"#;

const ROUNDS: u32 = 200_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let policy = Policy::from_toml(POLICY)?;
    let leases = policy.leases();
    let standing = Standing {
        policy: &policy,
        leases: &leases,
        subject: Subject::RUN,
        now: SystemTime::now(),
    };
    let argv = ["git", "-C", "src", "push", "origin", "main"].map(String::from);
    for (name, request) in [
        ("write", Request::new(Capability::FilesystemWrite, "src/module/file.rs", "modify")),
        ("exec", Request::exec("/usr/bin/git", argv.into())),
        ("connect", Request::connect(&"www.example.org".parse()?, 443)),
        ("fetch", Request::fetch(&"api.example.com".parse()?, 443, "POST", "/v1/messages")),
        ("denial", Request::connect(&"other.example.net".parse()?, 443)),
    ] {
        let start = Instant::now();
        for _ in 0..ROUNDS {
            black_box(decide(standing, black_box(&request), &Objections::default()));
        }
        println!("{name} {}", (start.elapsed() / ROUNDS).as_nanos());
    }
    Ok(())
}
