//! A terminal emulator, for programs that draw.

use std::time::{Duration, Instant};

use crate::{Ran, Scene};

/// A tmux server of the scene's own, with one window of 100 by 40. It ends when dropped.
pub struct Tmux<'a>(&'a Scene);

impl<'a> Tmux<'a> {
    /// Runs a line of shell in the window, which stays when that has ended.
    pub fn open(scene: &'a Scene, line: &str) -> Self {
        let (tmux, line) = (Self(scene), format!("{line}; echo ended with $?; read"));
        tmux.order(&["new-session", "-d", "-x", "100", "-y", "40", "bash", "-c", &line]).ok();
        tmux
    }

    pub fn screen(&self) -> String {
        self.order(&["capture-pane", "-p", "-J"])
            .ok()
            .lines()
            .map(|l| l.trim_end().to_owned() + "\n")
            .collect()
    }

    pub fn send(&self, keys: &str) {
        self.order(&["send-keys", "-l", keys]).ok();
    }

    /// Waits until the screen shows `text`, and gives the screen.
    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen();
            if screen.contains(text) {
                return screen;
            }
            assert!(started.elapsed() < crate::PATIENCE / 2, "no {text:?} in\n{screen}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn order(&self, words: &[&str]) -> Ran {
        let mut tmux = self.0.command("tmux");
        tmux.env("SHELL", "/bin/bash").args(["-f", "/dev/null", "-S"]);
        Ran::of(tmux.arg(self.0.root.join("tmux")).args(words))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.order(&["kill-server"]);
    }
}
