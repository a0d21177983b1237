use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use septum_audit::{Identity, Ledger, Log, Options};
use septum_policy::{Authorize, Capability, Policy, Reach, Request, Span};
use septum_run::authority::{Answer, Authority, Begun, Hooks, LeaseTerms, Scrubber, Waiting};
use serde_json::Value;
use tempfile::TempDir;

struct Run {
    authority: Authority,
    breakages: Arc<AtomicUsize>,
    dir: TempDir,
}

impl Run {
    fn new(policy: &str) -> Self {
        Self::with(policy, Options::default())
    }

    fn with(policy: &str, options: Options) -> Self {
        let (dir, policy) = (TempDir::new().unwrap(), Policy::from_toml(policy).unwrap());
        let identity =
            Identity { run_id: "r1".into(), tenant: Some("acme".into()), ..Identity::default() };
        let ledger = Ledger::open(dir.path()).unwrap();
        let log = Log::create(&dir.path().join("log"), identity, &ledger, options).unwrap();
        let breakages = Arc::new(AtomicUsize::new(0));
        let count = breakages.clone();
        let hooks = Hooks {
            septum: "unused without Rego".into(),
            questions_changed: Box::new(|| {}),
            granted: Box::new(|_| {}),
            audit_broke: Box::new(move |_| _ = count.fetch_add(1, Ordering::Relaxed)),
        };
        Self {
            authority: Authority::new(policy.into(), log.into(), hooks).unwrap(),
            breakages,
            dir,
        }
    }

    fn allows(&self, request: &Request) -> bool {
        self.authority.run().authorize(request).is_ok()
    }

    fn grant(&self, resource: &str, millis: Option<u64>, uses: Option<u64>) -> Option<String> {
        let duration = millis.map(|millis| Span(Duration::from_millis(millis)));
        let (capability, resource) = (Capability::NetworkConnect, resource.to_owned());
        let terms = LeaseTerms { capability, resource, operations: Vec::new(), duration, uses };
        self.authority.grant(terms).ok().map(|lease| lease.id)
    }

    fn asks(&self, request: &Request) -> (Waiting, String) {
        let Begun::Asked(waiting) = self.authority.run().begin(request) else {
            panic!("not asked")
        };
        (waiting, self.authority.pending().pop().unwrap().id)
    }

    fn text(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }

    fn records(&self, event: &str) -> Vec<Value> {
        let all = self.text();
        let all = all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|record| record["event"] == event).collect()
    }
}

fn connect(host: &str) -> Request {
    Request::connect(&host.parse().unwrap(), 443)
}

fn exec(argv: &[&str]) -> Request {
    Request::exec(format!("/bin/{}", argv[0]), argv.iter().map(|arg| arg.to_string()).collect())
}

#[test]
fn a_revoked_lease_denies_the_next_request_and_ends_what_it_allowed() {
    let run = Run::new("");
    assert!(!run.allows(&connect("a.test")));
    let id = run.grant("a.test", None, None).unwrap();
    let asker = run.authority.run();
    let allowed = asker.authorize(&connect("a.test")).unwrap();
    assert!(allowed.exact() && asker.still_allowed(&allowed));
    run.authority.revoke(&id).unwrap();
    assert!(!asker.still_allowed(&allowed) && !run.allows(&connect("a.test")));

    let decisions: Vec<_> = run.records("decision").iter().map(|r| r["decision"].clone()).collect();
    assert_eq!(decisions, ["deny", "allow", "deny"]);
    let leases: Vec<_> = run.records("lease").iter().map(|r| r["outcome"].clone()).collect();
    assert_eq!(leases, ["granted", "granted", "revoked"]);
}

#[test]
fn a_lease_ends_with_its_time_or_its_uses() {
    let run = Run::new("");
    run.grant("long.test", Some(600_000), None);
    run.grant("short.test", Some(1), None);
    thread::sleep(Duration::from_millis(5));
    assert!(run.allows(&connect("long.test")) && !run.allows(&connect("short.test")));

    run.grant("once.test", None, Some(1));
    assert!(run.allows(&Request::resolve(&"once.test".parse().unwrap())));
    let attempt = || run.authority.run().authorize(&connect("once.test")).ok();
    let won: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|_| scope.spawn(attempt)).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(won.len(), 1);
    assert!(run.authority.run().still_allowed(&won[0]));
}

#[test]
fn a_commands_grants_end_with_it() {
    let run = Run::new("");
    let command = run.authority.subject(&["a.test".parse().unwrap()], true).unwrap();
    let allowed = command.authorize(&connect("a.test")).unwrap();
    assert_eq!(run.authority.run().reach(&"a.test".parse().unwrap(), 443), Reach::Closed);
    drop(command);
    assert!(!run.authority.run().still_allowed(&allowed));
}

#[test]
fn resuming_restores_only_what_the_takeover_took_of_the_policy() {
    let run = Run::new("network.allow = ['kept.test', 'revoked.test']");
    let lease = run.authority.leases().into_iter().find(|lease| lease.resource == "revoked.test");
    run.authority.revoke(&lease.unwrap().id).unwrap();
    run.grant("granted.test", None, None);
    for _ in 0..2 {
        run.authority.revoke_all("takeover").unwrap();
        assert!(!run.allows(&connect("kept.test")));
        run.authority.restore_policy_leases().unwrap();
        let open =
            ["kept.test", "revoked.test", "granted.test"].map(|host| run.allows(&connect(host)));
        assert_eq!(open, [true, false, false]);
    }
}

#[test]
fn a_revoked_tenant_gets_nothing_more() {
    let run = Run::new("");
    assert!(run.authority.revoke_tenant("other").unwrap().is_empty() && run.allows(&exec(&["ls"])));
    assert!(!run.authority.revoke_tenant("acme").unwrap().is_empty());
    assert!(!run.allows(&exec(&["ls"])) && run.grant("a.test", None, None).is_none());
    assert!(run.authority.subject(&["a.test".parse().unwrap()], true).is_err());
}

#[test]
fn an_approval_serves_one_request_once() {
    let run = Run::new("commands.ask = ['deploy']");
    let (first, first_id) = run.asks(&exec(&["deploy", "staging"]));
    let (changed, changed_id) = run.asks(&exec(&["deploy", "prod"]));
    run.authority.answer(&first_id, Answer::Once).unwrap();
    assert!(run.authority.answer(&first_id, Answer::Once).is_err());
    let (again, again_id) = run.asks(&exec(&["deploy", "staging"]));
    first.wait().unwrap();

    let pending: Vec<_> = run.authority.pending().into_iter().map(|question| question.id).collect();
    assert_eq!(pending, [changed_id, again_id]);
    pending.iter().for_each(|id| run.authority.answer(id, Answer::No).unwrap());
    assert!(changed.wait().is_err() && again.wait().is_err());

    let allowed: Vec<_> =
        run.records("decision").into_iter().filter(|r| r["decision"] == "allow").collect();
    assert_eq!(allowed.len(), 1);
    assert_eq!(allowed[0]["approval_id"], first_id);
    assert_eq!(allowed[0]["request_digest"], run.records("approval")[0]["request_digest"]);
}

#[test]
fn an_answer_for_the_run_covers_exact_repeats() {
    let run = Run::new("commands.ask = ['deploy']");
    let (waiting, id) = run.asks(&exec(&["deploy", "staging"]));
    run.authority.answer(&id, Answer::ForTheRun).unwrap();
    waiting.wait().unwrap();
    assert!(run.allows(&exec(&["deploy", "staging"])));
    run.asks(&exec(&["deploy", "prod"]));
}

#[test]
fn only_a_yes_grants_a_petition() {
    let run = Run::new("");
    let (capability, resource) = (Capability::NetworkConnect, "a.test".to_owned());
    let terms =
        LeaseTerms { capability, resource, operations: Vec::new(), duration: None, uses: None };
    for (answer, granted) in [(Answer::No, false), (Answer::Once, true)] {
        let petition = run.authority.petition(terms.clone(), "for docs").unwrap();
        assert_eq!(run.authority.pending()[0].resource, "a.test");
        assert!(!run.allows(&connect("a.test")));
        run.authority.answer(petition.id(), answer).unwrap();
        assert_eq!((petition.wait().is_ok(), run.allows(&connect("a.test"))), (granted, granted));
    }
}

#[test]
fn a_tools_result_is_no_second_use() {
    let run = Run::new("");
    let (capability, resource, operations) =
        (Capability::ToolCall, "run_command".to_owned(), vec!["call".into()]);
    run.authority
        .grant(LeaseTerms { capability, resource, operations, duration: None, uses: Some(1) })
        .unwrap();
    let allowed = ["call", "result", "call"]
        .map(|step| run.allows(&Request::new(capability, "run_command", step)));
    assert_eq!(allowed, [true, true, false]);
}

#[test]
fn no_answer_is_a_denial() {
    let run = Run::new("commands.ask = ['deploy']\nrun.ask_timeout = '10ms'");
    let denied = run.authority.run().authorize(&exec(&["deploy"])).unwrap_err();
    assert!(denied.rule.contains("nobody answered"), "{denied}");
    assert!(run.authority.answer("r1.1", Answer::Once).is_err());
    assert_eq!(run.records("decision").last().unwrap()["decision"], "deny");
}

#[test]
fn an_approval_does_not_outlive_the_lease() {
    let run = Run::new("commands.ask = ['deploy']");
    let (approved, id) = run.asks(&exec(&["deploy"]));
    let (unanswered, _) = run.asks(&exec(&["deploy"]));
    let unanswered = thread::spawn(|| unanswered.wait());
    run.authority.answer(&id, Answer::Once).unwrap();
    run.authority.revoke_all("takeover").unwrap();
    assert!(approved.wait().unwrap_err().rule.contains("revoked"));
    assert!(unanswered.join().unwrap().unwrap_err().rule.contains("revoked"));
}

#[test]
fn what_cannot_be_recorded_does_not_happen() {
    let run = Run::with("", Options { max_bytes: 8192, ..Options::default() });
    let allowed = (0..100).filter(|_| run.allows(&exec(&["ls"]))).count();
    assert!((1..100).contains(&allowed));
    assert_eq!(run.records("decision").len(), allowed);
    let write = Request::new(Capability::FilesystemWrite, "a", "create");
    assert!(run.authority.run().authorize_all(&[write.clone(), write]).iter().all(Result::is_err));
    assert_eq!(run.breakages.load(Ordering::Relaxed), 1);
}

#[test]
fn floods_are_bounded_and_hide_nothing_new() {
    let run = Run::new("commands.ask = ['deploy']");
    (0..3000).for_each(|_| assert!(!run.allows(&connect("telemetry.test"))));
    assert!(!run.allows(&connect("new.test")));
    let records = run.records("decision");
    let left_out: u64 =
        records.iter().filter_map(|r| r["detail"]["denials_left_out"].as_u64()).sum();
    assert!(records.len() < 50);
    assert_eq!(run.authority.denials(), 3001);
    assert_eq!(records.len() as u64 + left_out, 3001);
    assert_eq!(records.last().unwrap()["resource"], "new.test:443");

    let begun: Vec<_> = (0..100).map(|_| run.authority.run().begin(&exec(&["deploy"]))).collect();
    assert_eq!(run.authority.pending().len(), 32);
    drop(begun);
    assert!(run.authority.pending().is_empty());
}

#[test]
fn no_secret_reaches_a_record() {
    let run = Run::new("env.set = { API_TOKEN = 'canary-known', COLOUR = 'turquoise' }");
    let mut request = exec(&[
        "curl",
        "x-canary-known-x",
        "-H",
        "Authorization: Bearer canary-header",
        "--password",
        "canary-flag",
        "--api-key=canary-joined",
        "https://me:canary-url@a.test:8443/?access_token=canary-query&b=1",
        "turquoise",
    ]);
    request.details.stdout = Some("canary-output".into());
    request.details.body = Some("canary-body".into());
    assert!(run.allows(&request));
    let log = run.text();
    assert!(!log.contains("canary"), "{log}");
    assert!(log.contains("turquoise") && log.contains("@a.test:8443/"));

    let mut line = "KEY=abcdefgh;rm -rf x; échec: a.test:443".to_owned();
    Scrubber::new(&Policy::default()).scrub(&mut line);
    assert_eq!(line, "KEY=[secret];rm -rf x; échec: a.test:443");
}

#[test]
fn a_lease_that_needs_a_mount_is_refused() {
    let run = Run::new("files.read = ['/data']");
    let grant = |capability, resource: &str| {
        let (resource, operations) = (resource.to_owned(), Vec::new());
        run.authority.grant(LeaseTerms {
            capability,
            resource,
            operations,
            duration: None,
            uses: None,
        })
    };
    assert!(
        grant(Capability::FilesystemRead, "/data/a").unwrap().note.unwrap().contains("mounted")
    );
    assert!(
        grant(Capability::FilesystemWrite, "/data/a").unwrap_err().to_string().contains("--write")
    );
    assert!(grant(Capability::SecretUse, "OTHER").is_err());
}

#[test]
fn passwords_are_hidden_whatever_their_characters() {
    let run = Run::new("env.set.DATABASE_URL = 'postgres://u:fa!ke9pw@h/db'");
    let line = r#"echo --password "Fake!pass9" --password=Fake1pass\$x9 fa!ke9pw
        Authorization: Bearer Fakeefg:hijklmn https://ghp_fake123456789@h/x"#;
    let words = "echo|ftp://u:Fake&(x9)@h|ftp://u:Fake/x9@h|--password|Fake pass9|--token=Fake;x9\
        |Authorization:|Bearer|Fakeefg:hijklmn";
    assert!(run.allows(&exec(&["sh", "-c", line])));
    assert!(run.allows(&exec(&words.split('|').collect::<Vec<_>>())));
    let logged: String = run.records("decision").iter().map(|r| r["detail"].to_string()).collect();
    for part in ["Fake", "fake", "pass9", "x9", "ke9pw", "hijklmn"] {
        assert!(!logged.contains(part), "{part} in {logged}");
    }
}

#[test]
fn no_command_or_host_hides_behind_a_secret() {
    let scrubber = Scrubber::new(&Policy::default());
    for argv in [
        &["sh", "-c", "--", "--password=abcdef;shown"][..],
        &["sh", "-c", "eval $2", "x", "--token", "abcdef;shown"],
        &["sh", "-c", "KEY= shown-command"],
        &["sh", "-c", "KEY=\"abcdef$(shown)\""],
        &["sh", "-c", "x://abc:def;shown;@h"],
        &["ssh", "h", "--token=abcdef; shown x"],
        &["curl", "https://shown.test?to=a@b.test"],
        &["curl", "https://shown.test:4873/@scope/name"],
    ] {
        let mut argv: Vec<_> = argv.iter().map(|arg| arg.to_string()).collect();
        scrubber.scrub_args(&mut argv);
        assert!(argv.concat().contains("shown"), "{argv:?}");
    }
}

#[test]
fn nobody_is_asked_for_a_lease_that_could_not_work() {
    let run = Run::new("files.hide = ['keys']\nchanges.only = ['src']");
    for (capability, resource, rule) in [
        (Capability::FilesystemRead, "keys/a", "files.hide has `keys`"),
        (Capability::FilesystemWrite, "docs/**", "changes.only allows src"),
    ] {
        let (resource, operations) = (resource.to_owned(), Vec::new());
        let terms = LeaseTerms { capability, resource, operations, duration: None, uses: None };
        assert!(run.authority.grant(terms.clone()).is_err());
        assert!(run.authority.petition(terms, "").err().unwrap().to_string().contains(rule));
    }
}
