//! Puts stand-ins back in the place of real values, in a stream that may be cut anywhere.

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The encodings of a shorter value would turn up by chance.
const SHORTEST_ENCODED: usize = 8;

#[derive(Clone, Default)]
pub struct Scrubber {
    /// What to look for, and what to put there.
    swaps: Vec<(Bytes, Bytes)>,
    /// The end of the stream so far, if it could be the start of a value.
    held: Vec<u8>,
}

impl Scrubber {
    /// Looks for `real` as it is, and as JSON, a URL or base64 would carry it.
    pub fn learn(&mut self, real: &str, stand_in: &str) {
        let json = serde_json::Value::from(real).to_string();
        let json = &json[1..json.len() - 1];
        let url = utf8_percent_encode(real, RESERVED).to_string();
        for form in [real, json, &json.replace('/', r"\/"), &url] {
            self.swap(form, stand_in);
        }
        if real.len() >= SHORTEST_ENCODED {
            for (offset, engine) in (0..3).flat_map(|offset| {
                [(offset, &BASE64_STANDARD_NO_PAD), (offset, &BASE64_URL_SAFE_NO_PAD)]
            }) {
                // Only the characters that the bytes before and after have no part in.
                let core = |text: &str| {
                    let encoded = engine.encode(" ".repeat(offset) + text);
                    encoded[(offset * 4).div_ceil(3)..(offset + text.len()) * 4 / 3].to_owned()
                };
                self.swap(&core(real), &core(stand_in));
            }
        }
    }

    pub fn swap(&mut self, real: &str, stand_in: &str) {
        if self.swaps.iter().all(|(known, _)| known != real) {
            self.swaps.push((real.to_owned().into(), stand_in.to_owned().into()));
        }
    }

    pub fn keeps_length(&self) -> bool {
        self.swaps.iter().all(|(real, stand_in)| real.len() == stand_in.len())
    }

    /// What can be passed on now that `chunk` has come; everything, if it is the `last`.
    pub fn push(&mut self, chunk: Bytes, last: bool) -> Bytes {
        self.pass(chunk, if last { |_, text, _| text.len() } else { Self::last_word })
    }

    /// What more can be passed on while the server is silent.
    pub fn pause(&mut self) -> Bytes {
        self.pass(Bytes::new(), Self::unfinished)
    }

    /// `hold` says where, at or after a place in the text, the part to hold back begins.
    fn pass(&mut self, chunk: Bytes, hold: fn(&Self, &[u8], usize) -> usize) -> Bytes {
        let text: Bytes = match self.held.is_empty() {
            true => chunk,
            false => [&std::mem::take(&mut self.held), &chunk[..]].concat().into(),
        };
        let find = |real: &[u8], from: usize| Some(from + memmem::find(&text[from..], real)?);
        let mut next: Vec<_> = self.swaps.iter().map(|(real, _)| find(real, 0)).collect();
        let (mut clean, mut done) = (Vec::new(), 0);
        let open = |from| hold(self, &text, from);
        let mut sure = open(0);
        // The leftmost match, and of those the longest.
        while let Some((at, (real, stand_in))) = (next.iter().zip(&self.swaps))
            .filter_map(|(at, swap)| Some((at.filter(|at| *at < sure)?, swap)))
            .min_by_key(|(at, (real, _))| (*at, usize::MAX - real.len()))
        {
            clean.extend_from_slice(&text[done..at]);
            clean.extend_from_slice(stand_in);
            done = at + real.len();
            if done > sure {
                sure = open(done);
            }
            for (at, (real, _)) in next.iter_mut().zip(&self.swaps) {
                if at.is_some_and(|at| at < done) {
                    *at = find(real, done);
                }
            }
        }
        self.held = text[sure..].to_vec();
        if done == 0 {
            return text.slice(..sure);
        }
        clean.extend_from_slice(&text[done..sure]);
        clean.into()
    }

    /// Scrubs a text that stands alone.
    pub fn whole(&self, text: &[u8]) -> Bytes {
        Self { swaps: self.swaps.clone(), held: Vec::new() }
            .push(Bytes::copy_from_slice(text), true)
    }

    /// Where the characters begin that `text` ends with and that keys are made of. Holding back
    /// only the start of a real value would tell the workload, by the size of each chunk, whether
    /// a guess that it had stored on the server begins as the value does.
    fn last_word(&self, text: &[u8], from: usize) -> usize {
        let reals = || self.swaps.iter().map(|(real, _)| real);
        let in_keys = |byte: &u8| {
            byte.is_ascii_alphanumeric()
                || br"+/=_-.~%\".contains(byte)
                || reals().any(|real| real.contains(byte))
        };
        let longest = reals().map(Bytes::len).max().unwrap_or(0);
        text.len() - text[from..].iter().rev().take(longest).take_while(|b| in_keys(b)).count()
    }

    /// The first place at or after `from` where the rest of `text` is the start of a value.
    fn unfinished(&self, text: &[u8], from: usize) -> usize {
        let starts = self.swaps.iter().filter_map(|(real, _)| {
            let earliest = (text.len() + 1).saturating_sub(real.len()).max(from);
            let mut places =
                memchr::memchr_iter(real[0], &text[earliest..]).map(|at| earliest + at);
            places.find(|&at| real.starts_with(&text[at..]))
        });
        starts.min().unwrap_or(text.len())
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;

    use super::*;

    fn scrubber() -> Scrubber {
        let mut scrubber = Scrubber::default();
        scrubber.learn("abab/real+key", "STAND-IN-NO-1");
        scrubber.learn("abab/real+key-two", "two");
        scrubber
    }

    #[test]
    fn the_result_is_the_same_wherever_the_stream_is_cut() {
        let text =
            r"ababab/real+key abab\/real+key,abab%2Freal%2Bkey abab/real+key-two abab/real+key-t";
        let expected = "abSTAND-IN-NO-1 STAND-IN-NO-1,STAND-IN-NO-1 two STAND-IN-NO-1-t";
        for seed in 0..2_000 {
            let (mut random, mut scrubber) = (fastrand::Rng::with_seed(seed), scrubber());
            let (mut rest, mut clean) = (Bytes::from(text), Vec::new());
            while !rest.is_empty() {
                let chunk = rest.split_to(random.usize(..=rest.len().min(20)));
                clean.extend(scrubber.push(chunk, rest.is_empty()));
                if random.bool() {
                    clean.extend(scrubber.pause());
                }
            }
            assert_eq!(String::from_utf8(clean).unwrap(), expected, "seed {seed}");
        }
    }

    #[test]
    fn a_value_is_found_inside_base64_at_every_offset() {
        for user in ["a:", "ab:", "abc:"] {
            let encoded = BASE64_STANDARD.encode(format!("{user}abab/real+key!"));
            let decoded = BASE64_STANDARD.decode(scrubber().whole(encoded.as_bytes())).unwrap();
            assert!(String::from_utf8_lossy(&decoded).contains("TAND-IN-NO-"), "{user}");
        }
    }

    #[test]
    fn a_right_guess_is_held_back_just_as_a_wrong_one() {
        for (guess, after_a_pause) in [("abab/r", ""), ("abab/x", "abab/x")] {
            let mut scrubber = scrubber();
            assert_eq!(scrubber.push(format!("guess {guess}").into(), false), "guess ");
            assert_eq!(scrubber.pause(), after_a_pause);
        }
    }

    #[test]
    fn an_event_is_not_held_back() {
        assert_eq!(scrubber().push("data: ab\n\n".into(), false), "data: ab\n\n");
    }
}
