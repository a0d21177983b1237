//! Messages to a supervisor: from the processes of its box, and from the command line.

use std::io::Write;
use std::os::unix::net::UnixStream;

use bstr::ByteSlice;
use septum_audit::{Identity, Ledger, Log, Options};
use septum_jail::channel::Channel;
use septum_jail::{JobEvent, JobOrder, Plan};
use septum_policy::{Authorize, Policy, Request};
use septum_run::Launch;
use septum_run::authority::{Authority, AuthorityCall, Hooks};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn messages(bytes: &[u8]) {
    frames::<JobEvent>(bytes);
    frames::<JobOrder>(bytes);
    frames::<Plan>(bytes);
    let _ = serde_json::from_slice::<Launch>(bytes);
    let calls: Vec<_> = bytes.lines().flat_map(serde_json::from_slice).collect();
    if !calls.is_empty() {
        carry_out(calls);
    }
}

fn frames<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
    let (mut sender, receiver) = UnixStream::pair().unwrap();
    sender.write_all(bytes).unwrap();
    drop(sender);
    let channel = Channel::<(), T>::from(receiver);
    while channel.receive().is_ok() {}
}

/// No lease lifts a deny rule, and the log stays writable.
fn carry_out(calls: Vec<AuthorityCall>) {
    let directory = tempfile::tempdir().unwrap();
    let (ledger, path) = (Ledger::open(directory.path()).unwrap(), directory.path().join("log"));
    let identity =
        Identity { run_id: "r1".into(), tenant: Some("t".into()), ..Identity::default() };
    let log = Log::create(&path, identity, &ledger, Options::default()).unwrap();
    let hooks = Hooks {
        septum: "unused without Rego".into(),
        questions_changed: Box::new(|| {}),
        granted: Box::new(|_| {}),
        audit_broke: Box::new(|cause| panic!("{cause}")),
    };
    let policy = Policy::from_toml("network.deny = ['no.test']").unwrap();
    let authority = Authority::new(policy.into(), log.into(), hooks).unwrap();
    for call in calls {
        serde_json::to_string(&authority.handle(call)).unwrap();
        let connect = |host: &str| Request::connect(&host.parse().unwrap(), 443);
        let _ = authority.run().authorize(&connect("api.test"));
        assert!(authority.run().authorize(&connect("no.test")).is_err());
    }
}
