//! Command rules.

use std::{fmt, str::FromStr};

use crate::Invalid;

/// One entry of `[commands]`: a program, then words and flags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandRule {
    text: String,
}

impl FromStr for CommandRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        shlex::split(text).ok_or_else(|| Invalid::new("command rule", text, "a quote is open"))?;
        Ok(Self { text: text.to_owned() })
    }
}

impl fmt::Display for CommandRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

stored_as_text!(CommandRule);
