//! Goes through a chain, checking each line against the one before.

use crate::error::Result;
use crate::frame::{Frame, Head, Seal};
use crate::key::{Key, PublicKey};
use crate::lines::Lines;
use crate::verify::{Fault, Trust};

pub(crate) struct Walk<'a> {
    pub lines: Lines,
    key: Option<&'a Key>,
    public: PublicKey,
    number: u64,
    pub head: Head,
    /// The last line with a good signature.
    pub signed: u64,
    pub finished: bool,
}

pub(crate) struct Step<'a> {
    /// The line, if it is sound taken by itself.
    pub authentic: Option<&'a [u8]>,
    pub fault: Option<Fault>,
}

impl<'a> Walk<'a> {
    pub fn new(lines: Lines, trust: Trust<'a>) -> Self {
        let (key, public) = match trust {
            Trust::Secret(key) => (Some(key), key.public()),
            Trust::Public(public) => (None, public),
        };
        Self { lines, key, public, number: 0, head: Head::START, signed: 0, finished: false }
    }

    pub fn step(&mut self) -> Result<Option<Step<'_>>> {
        let Some(line) = self.lines.next_line()? else { return Ok(None) };
        self.number += 1;
        let number = self.number;
        let frame = match Frame::check(line, self.key) {
            Ok(frame) => frame,
            Err(flaw) => {
                return Ok(Some(Step { authentic: None, fault: Some(Fault::at(number, flaw)) }));
            }
        };
        let before = std::mem::replace(&mut self.head, frame.head);
        let fault = if frame.head.seq != before.seq + 1 {
            let found = frame.head.seq;
            let reason =
                format!("record {found} is in its place: one was removed, moved or inserted");
            Some(Fault::at(number, reason))
        } else if *frame.prev != before.hash {
            // Without the secret key, the record before may be a forgery with a fitting hash.
            let suspect =
                if self.key.is_some() { number } else { (number - 1).max(self.signed + 1) };
            Some(Fault { record: suspect, through: number, reason: "the chain breaks here".into() })
        } else if frame.signature.is_some_and(|text| !self.public.signed(&frame.head.hash, text)) {
            let record = if self.key.is_some() { number } else { self.signed + 1 };
            Some(Fault {
                record,
                through: number,
                reason: "it was not signed with this key".into(),
            })
        } else {
            if frame.seal != Seal::None {
                self.signed = number;
            }
            self.finished |= frame.seal == Seal::Final;
            None
        };
        Ok(Some(Step { authentic: Some(line), fault }))
    }

    /// A killed writer may leave the start of the next line, and nothing else.
    pub fn stray_fragment(&self) -> Option<Fault> {
        let fragment = self.lines.fragment();
        let complete = serde_json::from_slice::<serde::de::IgnoredAny>(fragment).is_ok();
        let torn = self.head.could_precede(fragment)
            && (!complete || Frame::check(fragment, self.key).is_ok());
        (!torn).then(|| Fault::at(self.number + 1, "it is not an audit record"))
    }
}
