//! A terminal emulator, for programs that draw.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::{Ran, Scene};

/// A tmux server of the scene's own, with one window of 100 by 40. It ends when dropped.
pub struct Tmux<'a> {
    scene: &'a Scene,
    /// Never used twice, since a server that is ending still accepts clients.
    socket: String,
}

impl<'a> Tmux<'a> {
    /// Runs a line of shell in the window, which stays when that has ended.
    pub fn open(scene: &'a Scene, line: &str) -> Self {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let socket = format!("tmux{}", OPENED.fetch_add(1, Ordering::Relaxed));
        let (tmux, line) = (Self { scene, socket }, format!("{line}; echo ended with $?; cat"));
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

    /// Types `keys`, each after a pause, and again now and then until `taken`. A program that draws
    /// drops keys while it is busy, and takes those that it reads together for pasted text.
    #[track_caller]
    pub fn press(&self, keys: &[&str], taken: impl Fn() -> bool) {
        let started = Instant::now();
        for round in 1.. {
            for key in keys {
                std::thread::sleep(Duration::from_millis(700));
                if round > 1 && taken() {
                    return;
                }
                self.send(key);
            }
            while started.elapsed() < Duration::from_secs(15) * round {
                if taken() {
                    return;
                }
                std::thread::sleep(Duration::from_millis(100));
            }
            assert!(
                started.elapsed() < crate::PATIENCE / 2,
                "{keys:?} ignored:\n{}",
                self.screen()
            );
        }
    }

    pub fn shows(&self, text: &str) -> bool {
        self.screen().contains(text)
    }

    fn order(&self, words: &[&str]) -> Ran {
        let mut tmux = self.scene.command("tmux");
        tmux.env("SHELL", "/bin/bash").args(["-f", "/dev/null", "-S"]);
        Ran::of(tmux.arg(self.scene.root.join(&self.socket)).args(words))
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.order(&["kill-server"]);
    }
}
