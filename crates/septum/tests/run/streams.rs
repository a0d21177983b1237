//! Standard streams that are no terminal, and signals.

use rustix::process::Signal;
use septum_testkit::Scene;

#[test]
fn dev_stdout_works_on_pipes_and_files() {
    let script = "say='echo out > /dev/stdout; echo err > /dev/stderr; cat /dev/stdin'
        echo pipe | septum run -- sh -ec \"$say\" 2>&1 | cat
        echo file > ~/in; septum run -- sh -ec \"$say\" < ~/in > ~/out 2>&1; cat ~/out";
    assert_eq!(Scene::new().sh(script).ok(), "out\nerr\npipe\nout\nerr\nfile");
}

#[test]
fn dev_stdout_works_on_another_users_pipe() {
    assert_eq!(Scene::new().run("echo out > /dev/stdout").ok(), "out");
}

#[test]
fn a_redirected_file_cannot_be_truncated_or_changed() {
    let script = "echo kept | tee ~/log > ~/in; chmod 644 ~/log
        septum run -- sh -c 'chmod 777 /dev/stdout; truncate -s0 /dev/stdout /dev/stdin; echo new' >> ~/log < ~/in
        cat ~/log ~/in; stat -c %a ~/log";
    assert_eq!(Scene::new().sh(script).ok(), "kept\nnew\nkept\n644");
}

#[test]
fn large_binary_streams_pass_whole() {
    let script =
        "head -c 20M /dev/urandom > ~/in; septum run -- cat < ~/in > ~/out; cmp ~/in ~/out";
    Scene::new().sh(script).ok();
}

#[test]
fn input_that_the_command_left_is_left_for_the_next() {
    let script = "seq 3 > ~/in; while read n; do septum run -- echo $n; done < ~/in";
    assert_eq!(Scene::new().sh(script).ok(), "1\n2\n3");
}

#[test]
fn a_reader_that_leaves_ends_the_writer() {
    let script = "septum run -- yes | head -n1; echo ${PIPESTATUS[0]}";
    assert_eq!(Scene::new().sh(script).ok(), "y\n141");
}

#[test]
fn closed_streams_and_a_full_device_are_survived() {
    let scene = Scene::new();
    scene.sh("septum run -- touch made <&- >&- 2>&-; test -e made").ok();
    scene.sh("septum run -- echo lost > /dev/full").exits(125).says("No space left");
}

#[test]
fn signals_reach_the_command() {
    let scene = Scene::new();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut running = scene.spawn(&[], "echo up > /tmp/up; exec tail -f /tmp/up");
        running.line();
        running.signal(signal);
        running.wait().exits(128 + signal.as_raw());
    }
    let mut running = scene
        .spawn(&[], "trap 'echo bye > file; exit 3' TERM; echo up; while :; do sleep 0.1; done");
    running.line();
    running.signal(Signal::TERM);
    running.wait().exits(3);
    assert_eq!(scene.read("file").unwrap(), "bye\n");
}

#[test]
fn process_substitution_works_and_hands_over_no_file() {
    let scene = Scene::new();
    let script = "septum run -- cat <(echo a) <(echo b); echo c | septum run -- tee >(cat > ~/out) > /dev/null; wait $!; cat ~/out";
    assert_eq!(scene.sh(script).ok(), "a\nb\nc");
    assert_eq!(scene.sh("septum run -- cat /dev/fd/7 7< ~/out").exits(1).out, "");
}
