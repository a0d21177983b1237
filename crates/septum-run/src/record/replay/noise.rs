//! What may differ between a run and its replay.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::Path;

use regex::bytes::Regex;
use septum_policy::PathSet;

use crate::error::{Error, Result};

/// What the clock puts into everyday output.
const USUAL: [(&str, &str); 2] = [
    (
        "durations",
        r"(?x-u) \b(\d+[hm]\x20?)*\d+([.,]\d+)?\x20?(ns|us|\xC2\xB5s|ms|s|secs?|(milli)?seconds?)\b
        | duration_ms:?\x20[\d.]+",
    ),
    ("commit ids", r"(?-u)\[[^\]\[\n]+ [0-9a-f]{7,40}\] "),
];

#[derive(Default)]
pub struct Noise {
    pub(super) exact: bool,
    paths: PathSet,
    stated: Vec<(String, Regex)>,
    /// Compiled only if a line differs.
    usual: OnceCell<Vec<(String, Regex)>>,
}

impl Noise {
    /// With `exact`, only what `patterns` match and `paths` cover may differ.
    pub fn new(exact: bool, patterns: &[String], paths: PathSet) -> Result<Self> {
        let compile = |pattern: &String| match Regex::new(&format!("(?mR){pattern}")) {
            Ok(regex) => Ok((format!("what `{pattern}` matches"), regex)),
            Err(error) => Err(Error::Refused(format!("cannot ignore `{pattern}`: {error}"))),
        };
        let stated = patterns.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { exact, paths, stated, usual: OnceCell::new() })
    }

    /// The kinds of noise that make all the difference between two lines, if that is so.
    pub(super) fn between(&self, one: &[u8], other: &[u8]) -> Option<Vec<&str>> {
        let compile =
            |(name, pattern): &(&str, &str)| Some(((*name).into(), Regex::new(pattern).ok()?));
        let usual = || USUAL.iter().filter(|_| !self.exact).filter_map(compile).collect();
        let (mut lines, mut kinds) = ([one, other].map(<[u8]>::to_vec), Vec::new());
        for (name, regex) in self.stated.iter().chain(self.usual.get_or_init(usual)) {
            for line in &mut lines {
                if let Cow::Owned(calm) = regex.replace_all(line, b"") {
                    *line = calm;
                    kinds.push(name.as_str());
                }
            }
            if lines[0] == lines[1] {
                return Some(kinds);
            }
        }
        None
    }

    /// Whether a line is noise from end to end, so that the other side need not have it.
    pub(super) fn is_line(&self, line: &[u8]) -> Option<&str> {
        let line = line.trim_ascii_end();
        let covers = |regex: &Regex| regex.find(line).is_some_and(|it| it.len() == line.len());
        self.stated.iter().find(|(_, regex)| covers(regex)).map(|(name, _)| name.as_str())
    }

    /// The kind of noise that a difference in this file is.
    pub(super) fn in_file(&self, path: &Path, ignored: bool) -> Option<&'static str> {
        let under = |name: &str| path.iter().any(|part| part == name);
        match () {
            () if self.paths.contains(path) => Some("the paths that you named"),
            () if self.exact => None,
            () if under(".git") => Some("git's own files"),
            () if ignored => Some("files that git ignores"),
            // Each holds the time at which its source was written.
            () if under("__pycache__") => Some("Python's bytecode"),
            () => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_durations_and_commit_ids_are_usual() {
        let noise = Noise::default();
        let same =
            |one: &str, other: &str| noise.between(one.as_bytes(), other.as_bytes()).is_some();
        assert!(same("1 passed in 0.03s\n", "1 passed in 1m 2.5s\n"));
        assert!(same("ok (12 ms) 3µs", "ok (9 ms) 14µs"));
        assert!(same("# duration_ms 41.2", "# duration_ms 7"));
        assert!(same("[main (root-commit) 1a2b3c4] x", "[main (root-commit) 99ffee0] x"));
        assert!(!same("1 passed in 0.03s", "2 passed in 0.03s"));
        assert!(!same("1798897726", "1798897727"));
        assert!(!same("ab12s", "ab13s") && !same("3 steps", "4 steps"));
        assert!(Noise::new(true, &[], PathSet::default()).unwrap().between(b"1s", b"2s").is_none());
    }
}
