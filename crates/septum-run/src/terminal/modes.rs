//! The modes that the workload's output has set in the caller's terminal.

use super::escapes::{Piece, Scanner};

/// Those that make the terminal send what nobody typed: the mouse, focus, colours and size.
const REPORTS: [u16; 11] = [9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2031, 2048];
const SCREENS: [u16; 3] = [47, 1047, 1049];
const CURSOR_KEYS: u16 = 1;
const WRAP: u16 = 7;
const CURSOR: u16 = 25;
const PASTE: u16 = 2004;
const HELD_OUTPUT: u16 = 2026;

#[derive(Default)]
pub(super) struct Modes {
    scanner: Scanner,
    /// The private modes that are not as a shell has them, in the order of their setting.
    changed: Vec<u16>,
    /// How many kitty keyboard modes are pushed, on the main screen and on the other.
    keyboards: [u16; 2],
    modified_keys: bool,
    keypad: bool,
    margins: bool,
}

impl Modes {
    pub(super) fn watch(&mut self, mut output: &[u8]) {
        while let Some((&byte, rest)) = self.scanner.skip_text(output).split_first() {
            output = rest;
            let screen = usize::from(matches!(byte, b'u') && self.is_alternate());
            match (self.scanner.feed(byte), byte) {
                (Piece::Escaped, b'c') => *self = Self::default(),
                (Piece::Escaped, b'=' | b'>') => self.keypad = byte == b'=',
                (Piece::Control(all), b'h' | b'l') if let Some(list) = all.strip_prefix('?') => {
                    for mode in list.split(';').filter_map(|mode| mode.parse().ok()) {
                        let is_screen = |mode| SCREENS.contains(&mode);
                        self.changed
                            .retain(|&it| it != mode && !(is_screen(it) && is_screen(mode)));
                        if is_followed(mode) && (byte == b'h') != is_usually_on(mode) {
                            self.changed.push(mode);
                        }
                    }
                }
                (Piece::Control(all), b'u') if all.starts_with('>') => {
                    self.keyboards[screen] = self.keyboards[screen].saturating_add(1);
                }
                (Piece::Control(all), b'u') if let Some(count) = all.strip_prefix('<') => {
                    let count = count.parse().unwrap_or(1);
                    self.keyboards[screen] = self.keyboards[screen].saturating_sub(count);
                }
                (Piece::Control(all), b'm') if let Some(level) = all.strip_prefix(">4") => {
                    self.modified_keys = matches!(level, ";1" | ";2");
                }
                (Piece::Control(all), b'r') if !all.starts_with('?') => {
                    self.margins = !all.is_empty();
                }
                _ => {}
            }
        }
    }

    pub(super) fn is_alternate(&self) -> bool {
        self.changed.iter().any(|mode| SCREENS.contains(mode))
    }

    /// What undoes the modes that would disturb a question, and what then sets them again.
    pub(super) fn around_question(&self) -> [String; 2] {
        let disturbs = |mode| REPORTS.contains(&mode) || [CURSOR, HELD_OUTPUT].contains(&mode);
        [true, false].map(|usual| self.switch(disturbs, usual))
    }

    /// What undoes them all. Empty after a workload that cleared up.
    pub(super) fn reset(&self) -> String {
        let pop = |count| if count > 0 { format!("\x1b[<{count}u") } else { String::new() };
        let when = |wanted, text: &str| if wanted { text.to_owned() } else { String::new() };
        let alternate = self.is_alternate();
        let had_prompt = self.changed.iter().any(|mode| *mode == PASTE || REPORTS.contains(mode));
        let steps = [
            when(self.margins, "\x1b7\x1b[r\x1b8"),
            when(alternate, &pop(self.keyboards[1])),
            self.switch(|_| true, true),
            pop(self.keyboards[0]),
            when(self.modified_keys, "\x1b[>4m"),
            when(self.keypad, "\x1b>"),
            // The cursor is somewhere in the program's input box.
            when(had_prompt && !alternate, "\r\n\x1b[J"),
        ]
        .concat();
        // CAN ends a sequence that was cut short.
        when(!steps.is_empty(), &format!("\x18\x1b[0m{steps}"))
    }

    fn switch(&self, chosen: impl Fn(u16) -> bool, to_usual: bool) -> String {
        let modes = self.changed.iter().filter(|&&mode| chosen(mode));
        let letter = |mode| if is_usually_on(mode) == to_usual { 'h' } else { 'l' };
        modes.map(|&mode| format!("\x1b[?{mode}{}", letter(mode))).collect()
    }
}

fn is_followed(mode: u16) -> bool {
    [&REPORTS[..], &SCREENS, &[CURSOR_KEYS, WRAP, CURSOR, PASTE, HELD_OUTPUT]]
        .iter()
        .any(|modes| modes.contains(&mode))
}

fn is_usually_on(mode: u16) -> bool {
    matches!(mode, WRAP | CURSOR)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_is_still_set_is_reset_however_the_output_is_cut() {
        let output = b"a\x1b[>1u\x1b[?1049;1003h\x1b[?2004hb\x1b[?25l\x1b[>1u\x1b[?2004l\x1b[4h";
        for size in 1..output.len() {
            let mut modes = super::Modes::default();
            output.chunks(size).for_each(|chunk| modes.watch(chunk));
            assert_eq!(modes.reset(), "\x18\x1b[0m\x1b[<1u\x1b[?1049l\x1b[?1003l\x1b[?25h\x1b[<1u");
            modes.watch(modes.reset().as_bytes());
            assert_eq!(modes.reset(), "");
        }
    }
}
