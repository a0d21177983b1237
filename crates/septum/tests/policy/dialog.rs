//! Answering on the run's own terminal.

use septum_testkit::{Scene, Terminal, eventually};

use crate::approvals::question;
use crate::{configure, text};

const ASKED: &str = "then Enter";

fn asking(script: &str) -> (Scene, Terminal) {
    let scene = Scene::new();
    configure(&scene, "commands.ask = ['uname']\nrun.ask_timeout = '5m'");
    scene.write("script", script);
    let mut terminal = scene.terminal();
    terminal.enter("septum run -- bash script");
    (scene, terminal)
}

#[test]
fn the_person_answers_once_no_or_for_the_run() {
    let (_scene, mut terminal) = asking("for n in 1 2 3 4; do uname -s; echo status $n=$?; done");
    for (keys, result) in [("y\r", "status 1=0"), ("\r", "status 2=126"), ("a\r", "status 3=0")] {
        assert!(terminal.expect(ASKED).contains("uname -s"));
        terminal.send(keys);
        terminal.expect(result);
    }
    assert!(!terminal.expect("status 4=0").contains(ASKED));
    assert_eq!(terminal.status(), 0);
}

#[test]
fn keys_typed_ahead_are_no_answer() {
    let (_scene, mut terminal) = asking("echo ready; read; uname; echo status=$?");
    terminal.expect("ready");
    terminal.send(&"y\r".repeat(20));
    terminal.expect(ASKED);
    terminal.send("n\r");
    terminal.expect("status=126");
}

#[test]
fn an_answer_from_elsewhere_closes_the_question() {
    let (scene, mut terminal) = asking("uname; read word; echo got $word");
    terminal.expect(ASKED);
    scene.septum(&["approve", &text(&question(&scene)["id"])]).ok();
    terminal.expect("Linux");
    terminal.send("keys\r");
    terminal.expect("got keys");
}

#[test]
fn arguments_cannot_draw_on_the_question() {
    let (_scene, mut terminal) = asking(r"uname $'\e[2K\rls\u202e'");
    terminal.expect("allow this?");
    let shown = terminal.expect(ASKED);
    assert!(shown.contains("uname") && !shown.contains(['\x1b', '\u{202e}']), "{shown:?}");
}

/// tmux is the terminal here, since only an emulator can say what is on the screen.
#[test]
fn a_full_screen_program_gets_its_screen_back() {
    let program = "import curses, subprocess
def main(screen):
    screen.addstr(3, 7, 'an editor'); screen.addstr(20, 2, 'its status line')
    while True:
        key = screen.getkey()
        if key == 'u':
            screen.addstr(10, 0, subprocess.getoutput('uname'))
        elif key != 'KEY_RESIZE':
            screen.addstr(11, 0, 'stray key')
curses.wrapper(main)";
    let scene = Scene::new();
    configure(&scene, "commands.ask = ['uname']");
    scene.write("editor.py", program);
    let tmux = septum_testkit::Tmux::open(&scene, "septum run -- python3 editor.py");
    let before = tmux.expect("its status line");
    tmux.send("u");
    assert!(tmux.expect(ASKED).contains("uname"));
    tmux.send("y\r");
    tmux.expect("Linux");
    eventually("the screen is as it was", || tmux.screen().replace("Linux", "") == before);
}

#[test]
fn mouse_reports_are_off_at_the_question_and_no_part_of_the_answer() {
    let (_scene, mut terminal) = asking(r"printf '\e[?1003h\e[?25l'; uname; echo status=$?");
    assert!(terminal.expect(ASKED).contains("\x1b[?1003l\x1b[?25h"));
    terminal.send(&("\x1b[<35;46;12M".repeat(7) + "y\r"));
    assert!(terminal.expect("status=0").contains("\x1b[?1003h\x1b[?25l"));
}

#[test]
fn a_killed_program_leaves_no_modes_on() {
    let (scene, mut terminal) = asking(r"printf '\e[?1049;1003h\e[?25lready'; read");
    terminal.expect("ready");
    scene.septum(&["stop"]);
    terminal.expect("\x1b[?1049l\x1b[?1003l\x1b[?25h");
}

#[test]
fn a_job_in_the_background_announces_its_question() {
    let (scene, mut terminal) = asking("true");
    terminal.status();
    terminal.enter("septum run -- uname &");
    terminal.expect("waiting for `septum approve");
    scene.septum(&["approve", &text(&question(&scene)["id"])]).ok();
    terminal.expect("Linux");
}

#[test]
fn the_closing_question_outlasts_a_typo_and_ctrl_c_in_the_pager() {
    let scene = Scene::new();
    let pager = "trap '' INT; cat >/dev/null; echo paging; read key </dev/tty; echo paged";
    scene.write("../pager", pager);
    let mut terminal = scene.terminal();
    terminal.enter("PAGER='sh ~/pager' septum run --hold -- touch new");
    for keys in ["aply\r", "r\r"] {
        terminal.expect("for later:");
        terminal.send(keys);
    }
    terminal.expect("paging");
    terminal.send("\x03");
    terminal.expect("^C");
    terminal.send("q\r");
    terminal.expect("paged");
    terminal.expect("for later:");
    terminal.send("a\r");
    assert_eq!((terminal.status(), scene.read("new")), (0, Some(String::new())));
}
