//! Finds the escape sequences in a stream, wherever its reads end.

const ESC: u8 = 0x1b;
const MAX_PARAMETERS: usize = 128;

#[derive(Default)]
pub(super) struct Scanner {
    state: State,
    parameters: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    Escape,
    Control,
    /// After `ESC O`, as function keys begin.
    Shifted,
    /// In a title, or in a terminal's reply.
    Quoted,
}

pub(super) enum Piece<'a> {
    Text,
    /// The byte after an ESC that starts nothing longer.
    Escaped,
    /// The last byte of `ESC [`, these parameters and that byte.
    Control(&'a str),
    Inside,
}

impl Scanner {
    /// `bytes` without the text that they start with.
    pub(super) fn skip_text<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        match self.state {
            State::Text => &bytes[memchr::memchr(ESC, bytes).unwrap_or(bytes.len())..],
            _ => bytes,
        }
    }

    /// What `byte` is. A control character ends any sequence, so that Enter is never lost in one.
    pub(super) fn feed(&mut self, byte: u8) -> Piece<'_> {
        let (state, piece) = match (self.state, byte) {
            (_, ESC) => (State::Escape, Piece::Inside),
            (State::Text, _) | (_, ..0x20) => (State::Text, Piece::Text),
            (State::Escape, b'[') => {
                self.parameters.clear();
                (State::Control, Piece::Inside)
            }
            (State::Escape, b'O') => (State::Shifted, Piece::Inside),
            (State::Escape, b']' | b'P' | b'_') | (State::Quoted, _) => {
                (State::Quoted, Piece::Inside)
            }
            (State::Escape, b'\\') | (State::Shifted, _) => (State::Text, Piece::Inside),
            (State::Escape, _) => (State::Text, Piece::Escaped),
            (State::Control, ..0x40) => {
                if self.parameters.len() < MAX_PARAMETERS {
                    self.parameters.push(byte.into());
                }
                (State::Control, Piece::Inside)
            }
            (State::Control, _) => (State::Text, Piece::Control(&self.parameters)),
        };
        self.state = state;
        piece
    }
}
