//! Asking the person on a terminal that the workload is using.
//!
//! While a question is up, the workload's output waits and keys go to no one else.

use std::time::Duration;

use super::console::Console;
use super::escapes::{Piece, Scanner};
use crate::authority::Answer;
use crate::control::Prompt;
use crate::control::protocol::Call;

/// Long enough for the terminal's replies to the workload's queries to arrive, and be dropped.
const SETTLE: Duration = Duration::from_millis(150);

pub(super) struct Dialog {
    pub prompt: Prompt,
    typed: String,
    keys: Keys,
    /// What puts the workload's screen and modes back.
    leave: String,
}

/// Tells what the person types from reports, arrow keys and pasted text.
#[derive(Default)]
struct Keys {
    scanner: Scanner,
    /// The oldest form of mouse report ends in three bytes that look like text.
    to_skip: u8,
    pasting: bool,
}

/// Without a terminal to ask on, a command that waits would just seem to hang.
pub(super) fn announce(prompt: &Prompt) {
    if let Prompt::Approval { id, request, .. } = prompt {
        let line = format!("septum: waiting for `septum approve {id}` to allow {request}\n");
        let _ = rustix::io::write(rustix::stdio::stderr(), line.as_bytes());
    }
}

impl Dialog {
    pub(super) fn open(prompt: Prompt, console: &Console) -> Self {
        // The question goes on whichever screen the workload is not drawing on. Key reporting is
        // set to plain meanwhile.
        let (enter, leave) = match (console.is_on_alternate_screen(), console.is_drawn_on()) {
            (true, _) => ("\x1b[?1049l\x1b[>0u", "\x1b[<u\x1b[?1049h"),
            (false, true) => ("\x1b[?1049h\x1b[H\x1b[2J\x1b[>0u", "\x1b[<u\x1b[?1049l"),
            (false, false) => ("", ""),
        };
        let (question, choices) = match &prompt {
            Prompt::Approval { id, request, rule } => (
                format!("allow this?\r\n  {request}\r\n  {rule} (request {id})"),
                "y = once, a = for the rest of the run, n = no",
            ),
            Prompt::Takeover { reason } => (
                format!("the run is frozen and its leases are revoked.\r\n  {reason}"),
                "r = resume, n = end the run and hold its changes",
            ),
        };
        let leave = leave.to_owned() + &console.quieten();
        std::thread::sleep(SETTLE);
        console.drop_typed_ahead();
        // CAN ends an escape sequence that the workload left open; the rest undoes hidden text.
        console.say(&format!(
            "\x18{enter}\x1b[0m\x1b(B\x0f\r\n\x1b[1mseptum:\x1b[0m {question}\r\n  {choices}; then Enter [n]: "
        ));
        Self { prompt, typed: String::new(), keys: Keys::default(), leave }
    }

    /// Reads keys, and gives the answer once there is one.
    pub(super) fn read(&mut self, console: &Console) -> Option<Call> {
        let mut keys = [0; 64];
        let count = rustix::io::read(&console.keys.from, &mut keys).unwrap_or(0);
        for &key in if count == 0 { b"\x04" } else { &keys[..count] } {
            match key {
                _ if !self.keys.is_typed(key) => {}
                b'\r' | b'\n' => return Some(self.answer()),
                0x03 | 0x04 => {
                    self.typed.clear();
                    return Some(self.answer());
                }
                0x08 | 0x7f if self.typed.pop().is_some() => console.say("\x08 \x08"),
                key if key.is_ascii_graphic() && self.typed.len() < 16 => {
                    self.typed.push(key.to_ascii_lowercase().into());
                    console.say(&char::from(key).to_string());
                }
                _ => {}
            }
        }
        None
    }

    pub(super) fn close(self, console: &Console) {
        console.say(&format!("\r\n{}", self.leave));
        if console.is_on_alternate_screen() {
            console.ask_for_redraw();
        }
    }

    fn answer(&self) -> Call {
        let Prompt::Approval { id, .. } = &self.prompt else {
            return Call::Takeover { resume: matches!(self.typed.as_str(), "r" | "resume") };
        };
        let answer = match self.typed.as_str() {
            "y" | "yes" => Answer::Once,
            "a" | "always" => Answer::ForTheRun,
            _ => Answer::No,
        };
        Call::Answer { id: id.clone(), answer }
    }
}

impl Keys {
    fn is_typed(&mut self, byte: u8) -> bool {
        // Ctrl-C and Ctrl-D refuse, whatever was left unfinished.
        if matches!(byte, 0x03 | 0x04) {
            return true;
        }
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return false;
        }
        match (self.scanner.feed(byte), byte) {
            (Piece::Text | Piece::Escaped, _) => return !self.pasting,
            (Piece::Control(""), b'M') => self.to_skip = 3,
            (Piece::Control(mark @ ("200" | "201")), b'~') => self.pasting = mark == "200",
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reports_and_pastes_are_not_typed() {
        let mut keys = super::Keys::default();
        let input =
            "\x1b[<35;46;12M\x1b[MCay\x1bOA\x1b]11;rgb:a\x1b\\\x1b[200~a\r\x1b[201~\x1by\x1b[I\r";
        assert_eq!(input.bytes().filter(|&byte| keys.is_typed(byte)).collect::<Vec<_>>(), b"y\r");
    }
}
