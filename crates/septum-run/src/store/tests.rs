use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use septum_audit::{Event, Identity, Kind};

use super::*;

fn store() -> (tempfile::TempDir, Store) {
    let home = tempfile::tempdir().unwrap();
    let store = Store::at(&home.path().join("state")).unwrap();
    (home, store)
}

fn start(store: &Store, project: &str, name: Option<&str>) -> RunDir {
    store.create_run(Path::new(project), name, vec!["true".into()]).unwrap()
}

fn run(store: &Store, project: &str, name: Option<&str>) -> String {
    let run = start(store, project, name);
    run.end(State::Done, Some(0)).unwrap();
    run.id().to_owned()
}

fn find(store: &Store, word: Option<&str>, project: &str) -> Result<String> {
    store.resolve(word, Path::new(project)).map(|run| run.id().to_owned())
}

#[test]
fn state_is_private() {
    let (_home, store) = store();
    let run = start(&store, "/a", None);
    store.ledger().unwrap();
    let project = store.project_dir(Path::new("/a")).unwrap();
    for path in [store.root(), run.path(), &project, &store.root().join("audit.key")] {
        assert_eq!(fs::metadata(path).unwrap().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn runs_are_found_by_id_prefix_name_and_project() {
    let (_home, store) = store();
    assert!(matches!(find(&store, None, "/a"), Err(Error::NoRuns(_))));
    let old = run(&store, "/a", Some("fix"));
    let new = run(&store, "/a", Some("fix"));
    let other = run(&store, "/b", Some("fix"));
    assert_eq!(find(&store, None, "/a").unwrap(), new);
    assert_eq!(find(&store, Some("fix"), "/a").unwrap(), new);
    assert_eq!(find(&store, Some("fix"), "/elsewhere").unwrap(), other);
    assert_eq!(find(&store, Some(&old), "/b").unwrap(), old);
    assert_eq!(find(&store, Some(&old[..9]), "/b").unwrap(), old);
    for word in ["", "nothing", "../runs", "*"] {
        assert!(matches!(find(&store, Some(word), "/a"), Err(Error::Unknown(_))), "{word}");
    }
    let listed: Vec<_> = store.list().unwrap().iter().map(|run| run.id().to_owned()).collect();
    assert_eq!(listed, [other, new, old]);
}

#[test]
fn recent_runs_include_every_live_and_held_one_however_old() {
    let (_home, store) = store();
    let (live, held) = (start(&store, "/a", None), start(&store, "/b", None));
    held.end(State::Held, Some(0)).unwrap();
    let done: Vec<_> =
        ["/a", "/b", "/a"].iter().map(|project| run(&store, project, None)).collect();
    let recent = |count, project: Option<&str>| {
        let (runs, older) = store.recent(count, project.map(Path::new)).unwrap();
        (runs.iter().map(RunDir::id).collect::<Vec<_>>().join(" "), older)
    };
    assert_eq!(recent(1, None), ([&done[2], held.id(), live.id()].join(" "), true));
    assert_eq!(recent(1, Some("/b")), ([&done[1], held.id()].join(" "), false));
    store.get(held.id()).unwrap().set_state(State::Done).unwrap();
    assert_eq!(recent(0, None), (live.id().to_owned(), true));
    assert!(store.names_in("held").unwrap().is_empty());
}

#[test]
fn a_shared_prefix_is_ambiguous() {
    let (_home, store) = store();
    // Seventeen ids cannot all start with different digits.
    let ids: Vec<_> = (0..17).map(|_| run(&store, "/a", None)).collect();
    let shared = ids.iter().find(|id| ids.iter().filter(|o| o[..1] == id[..1]).count() > 1);
    assert!(matches!(
        find(&store, Some(&shared.unwrap()[..1]), "/a"),
        Err(Error::Ambiguous { .. })
    ));
}

#[test]
fn one_live_run_has_a_name() {
    let (_home, store) = store();
    let (old, live) = (run(&store, "/b", Some("n")), start(&store, "/a", Some("n")));
    let twin = store.create_run(Path::new("/b"), Some("n"), Vec::new());
    assert!(matches!(twin, Err(Error::Taken { id, .. }) if id == live.id()));
    assert_eq!(find(&store, Some("n"), "/b").unwrap(), live.id());
    live.end(State::Done, None).unwrap();
    assert_eq!(find(&store, Some("n"), "/b").unwrap(), old);
}

#[test]
fn overlapping_runs_must_be_named_to_change_the_project() {
    let (_home, store) = store();
    let project = Path::new("/a");
    let (_elsewhere, long) = (start(&store, "/b", None), start(&store, "/a", None));
    assert!(store.resolve_to_change(None, project).is_ok());
    let short = run(&store, "/a", None);
    long.end(State::Done, None).unwrap();
    assert!(matches!(store.resolve_to_change(None, project), Err(Error::Overlapped(_))));
    assert!(store.resolve_to_change(Some(&short), project).is_ok());
    run(&store, "/a", None);
    assert!(store.resolve_to_change(None, project).is_ok());
}

#[test]
fn a_dead_supervisors_run_is_held_and_claimed_once() {
    let (_home, store) = store();
    let (alive, dead) = (start(&store, "/a", None), start(&store, "/a", None).id().to_owned());
    assert_eq!(store.get(alive.id()).unwrap().state(), State::Running);
    assert_eq!(store.get(&dead).unwrap().state(), State::Held);
    assert_eq!(store.live().unwrap().len(), 1);

    let claimed = store.abandoned().unwrap();
    assert_eq!(claimed.iter().map(RunDir::id).collect::<Vec<_>>(), [&dead]);
    assert!(store.abandoned().unwrap().is_empty());
    drop(claimed);
    store.abandoned().unwrap()[0].end(State::Done, None).unwrap();
    assert!(store.abandoned().unwrap().is_empty());
    assert_eq!(store.get(&dead).unwrap().state(), State::Done);
}

#[test]
fn updates_from_two_processes_both_count() {
    let (_home, store) = store();
    let project = Path::new(OsStr::from_bytes(b"/not \xff text"));
    let ours = store.create_run(project, None, Vec::new()).unwrap();
    store.get(ours.id()).unwrap().set_state(State::Paused).unwrap();
    ours.update(|meta| meta.fingerprint = Some("3/3/4/4/3/2/3".into())).unwrap();
    let meta = store.get(ours.id()).unwrap().meta();
    assert_eq!((meta.state, meta.project.as_path()), (State::Paused, project));
    assert_eq!(meta.fingerprint.unwrap(), "3/3/4/4/3/2/3");
}

#[test]
fn unknown_versions_and_unusable_names_are_refused() {
    let (_home, store) = store();
    let id = run(&store, "/a", None);
    fs::write(store.run_path(&id).join("run.jsonl"), r#"{"v":2}"#).unwrap();
    assert!(matches!(store.get(&id), Err(Error::Version { found: 2, .. })));
    for name in ["", "-x", "a\nb", "\x1b[2J", &"n".repeat(101)] {
        let refused = store.create_run(Path::new("/a"), Some(name), Vec::new());
        assert!(matches!(refused, Err(Error::Name(_))), "{name:?}");
    }
}

#[test]
fn runs_that_start_at_once_share_one_key_and_one_ledger() {
    let home = tempfile::tempdir().unwrap();
    let one = || {
        let store = Store::at(&home.path().join("state")).unwrap();
        assert!(store.abandoned().unwrap().is_empty());
        let run = start(&store, "/a", None);
        let log = run.create_log(Identity { run_id: run.id().into(), ..Identity::default() }, None);
        log.unwrap().append(&Event::new(Kind::Start)).unwrap();
        run.end(State::Done, Some(0)).unwrap();
    };
    std::thread::scope(|scope| (0..40).for_each(|_| drop(scope.spawn(one))));

    let store = Store::at(&home.path().join("state")).unwrap();
    store.list().unwrap().remove(0).remove().unwrap();
    let ledger = store.ledger().unwrap().read().unwrap();
    assert_eq!((ledger.fault, ledger.runs.len(), store.list().unwrap().len()), (None, 39, 39));
}
