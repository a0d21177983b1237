//! A terminal behaves as it does without a sandbox.

use septum_testkit::{Scene, Terminal};

/// Each test runs under `run` and under `exec`.
fn each_way(test: impl Fn(&Scene, &mut Terminal, &str)) {
    let scene = Scene::new();
    for way in ["septum run --".to_owned(), format!("septum exec {} --", scene.start(&[]))] {
        let mut terminal = scene.terminal();
        terminal.enter("stty -g");
        let modes = terminal.expect(Terminal::PROMPT);
        test(&scene, &mut terminal, &way);
        terminal.enter("stty -g");
        assert_eq!(terminal.expect(Terminal::PROMPT), modes, "modes after {way}");
    }
}

#[test]
fn the_command_has_a_terminal_of_its_own_and_can_open_more() {
    each_way(|_, terminal, way| {
        terminal.enter(&format!("{way} sh -ec 'tty; echo a > /dev/stdout; echo b > /dev/tty; script -qc tty /dev/null; stty -echo'"));
        terminal.expect("/dev/pts/0\r\na\r\nb\r\n/dev/pts/1");
        assert_eq!(terminal.status(), 0);
    });
}

#[test]
fn a_resize_arrives() {
    each_way(|_, terminal, way| {
        terminal.enter(&format!(
            "{way} bash -c 'trap \"stty size; exit\" WINCH; stty size; while sleep 0.1; do :; done'"
        ));
        terminal.expect("24 80");
        terminal.resize(50, 132);
        terminal.expect("50 132");
        terminal.status();
    });
}

#[test]
fn ctrl_c_is_handled_or_ends_the_command() {
    each_way(|_, terminal, way| {
        // A shell can miss a signal that comes just before it blocks, so it does not block for long.
        for (trap, status) in [("", 130), ("trap \"exit 5\" INT;", 5)] {
            terminal
                .enter(&format!("{way} sh -c '{trap} echo ready; while :; do sleep 0.1; done'"));
            terminal.expect("ready\r\n");
            terminal.send("\x03");
            assert_eq!(terminal.status(), status);
        }
    });
}

#[test]
fn ctrl_z_stops_the_job_and_fg_continues_it() {
    each_way(|_, terminal, way| {
        terminal.enter(&format!("{way} sh -c 'echo ready; read line; echo got $line'"));
        terminal.expect("ready\r\n");
        terminal.send("\x1a");
        terminal.expect("Stopped");
        terminal.expect(Terminal::PROMPT);
        terminal.enter("fg");
        terminal.expect("$line'\r\n");
        terminal.send("keys\r");
        terminal.expect("got keys");
        assert_eq!(terminal.status(), 0);
    });
}

#[test]
fn a_shell_in_the_box_has_job_control() {
    each_way(|_, terminal, way| {
        terminal.enter(&format!("{way} env PS1=box: bash --norc --noediting -i"));
        terminal.expect("box:");
        terminal.enter("sh -c 'echo ready; exec sleep 100'");
        terminal.expect("ready\r\n");
        terminal.send("\x1a");
        terminal.expect("Stopped");
        terminal.expect("box:");
        terminal.enter("kill -9 %1; disown -a; exit 4");
        assert_eq!(terminal.status(), 4);
    });
}

#[test]
fn pipelines_and_background_jobs_work() {
    each_way(|_, terminal, way| {
        terminal.enter(&format!("echo abc | {way} tr a-c x-z | rev"));
        terminal.expect("zyx\r\n");
        assert_eq!(terminal.status(), 0);
        terminal.enter(&format!("{way} expr 6 '*' 7 & wait $!"));
        terminal.expect("42\r\n");
        assert_eq!(terminal.status(), 0);
    });
}

#[test]
fn nothing_can_be_typed_into_the_callers_terminal() {
    each_way(|scene, terminal, way| {
        scene.write(
            "../inject/it.py",
            "import fcntl, termios
for key in b'touch typed\\n':
    try: fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))
    except PermissionError: print('refused'); break",
        );
        terminal.enter(&format!("{way} python3 -c \"$(cat ~/inject/it.py)\""));
        terminal.expect("refused");
        assert_eq!(terminal.status(), 0);
        assert_eq!(scene.read("typed"), None);
    });
}

#[test]
fn an_interactive_run_says_what_it_is_under() {
    let scene = Scene::new();
    let mut terminal = scene.terminal();
    terminal.enter("septum run -- true");
    let said = terminal.expect(Terminal::PROMPT);
    let fingerprint = scene.septum(&["ls", "--json"]).json()[0]["fingerprint"].clone();
    assert!(said.contains("staged") && said.contains(fingerprint.as_str().unwrap()), "{said}");
    assert_eq!(said.lines().count(), 1);
}
