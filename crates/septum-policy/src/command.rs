//! Command rules, matched against the program that was really loaded and its argument list.
//!
//! No table can say which flags of every program take a value. So a rule that restricts matches
//! whenever it may apply, and a rule that grants only when it surely does.

use std::{collections::BTreeMap, fmt, str::FromStr};

use crate::{Invalid, invocation::Invocation, paths::any_text, spelling::Family};

/// One entry of `[commands]`: a program, then words and flags, quoted as in a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandRule {
    text: String,
    program: String,
    family: Option<&'static Family>,
    words: Vec<String>,
    flags: Vec<Flag>,
}

/// For each program that a rule names, the file that `PATH` really leads to.
pub type Programs = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Flag {
    Letter(char),
    Word { name: String, value: Option<String> },
}

/// Spellings that mean the same to the tools that people write rules about.
const SYNONYMS: [(&str, &str); 2] = [("force", "f"), ("recursive", "rR")];

impl CommandRule {
    /// The program as the rule names it.
    pub fn program(&self) -> &str {
        &self.program
    }

    /// For `deny` and `ask`.
    pub(crate) fn may_match(&self, invocation: &Invocation, programs: &Programs) -> bool {
        let (args, may_be) = (&invocation.args, |name| invocation.may_be(name, programs));
        let implied = |flag: &Flag| {
            self.family.zip(self.words.first()).is_some_and(|(family, subcommand)| {
                let mut all = args.iter().filter_map(|arg| family.implied_flag(subcommand, arg));
                all.any(|other| flag.may_be_among(&[other]))
            })
        };
        // `pip3` is `python3 -m pip`, which has no number.
        (may_be(&self.program) || self.family.is_some_and(|family| may_be(family.name)))
            && self.has_words(args)
            && self.flags.iter().all(|flag| flag.may_be_among(args) || implied(flag))
    }

    /// For `allow`: the words come first, and the flags are spelt out somewhere.
    pub(crate) fn surely_matches(&self, invocation: &Invocation, programs: &Programs) -> bool {
        let args = &invocation.args;
        invocation.is(&self.program, programs)
            && args.len() >= self.words.len()
            && self.words.iter().zip(args).all(|(word, arg)| any_text(word, arg))
            && self.flags.iter().all(|flag| flag.is_among(args))
    }

    /// The words appear in order. For a program with subcommands, the first is also the first
    /// argument that is neither a flag nor perhaps a flag's value: `git -C dir push` is a
    /// `git push`, and `git stash push` is not.
    fn has_words(&self, args: &[&str]) -> bool {
        let Some((first, others)) = self.words.split_first() else { return true };
        let mut after_flag = false;
        for (at, arg) in args.iter().enumerate() {
            if self.family.map_or_else(|| any_text(first, arg), |it| it.selects(first, arg)) {
                let mut rest = args[at + 1..].iter();
                return others.iter().all(|word| rest.any(|arg| any_text(word, arg)));
            }
            let Some(family) = self.family else { continue };
            if !after_flag && !arg.starts_with(['-', '+']) {
                return false;
            }
            after_flag = arg.starts_with('-') && !arg.contains('=') && !family.is_switch(arg);
        }
        false
    }
}

impl Flag {
    fn is_among(&self, args: &[&str]) -> bool {
        let args = || args.iter().take_while(|arg| **arg != "--");
        match self {
            Self::Letter(letter) => args().any(|arg| has_letter(arg, *letter)),
            Self::Word { name, value } => has_word(args(), |given| given == name, value.as_deref()),
        }
    }

    /// Also after `--`, which may itself be a flag's value, abbreviated, and by a synonym.
    fn may_be_among(&self, args: &[&str]) -> bool {
        let letter = |letter| args.iter().any(|arg| has_letter(arg, letter));
        let word = |name: &str, value| {
            let abbreviated = |given: &str| given.len() > 1 && name.starts_with(given);
            has_word(args.iter(), |given| given == name || abbreviated(given), value)
        };
        let synonyms = SYNONYMS.iter().find(|(long, letters)| match self {
            Self::Letter(own) => letters.contains(*own),
            Self::Word { name, value } => name == long && value.is_none(),
        });
        match (synonyms, self) {
            (Some((long, letters)), _) => word(long, None) || letters.chars().any(letter),
            (None, Self::Letter(own)) => letter(*own),
            (None, Self::Word { name, value }) => word(name, value.as_deref()),
        }
    }
}

fn has_letter(arg: &str, letter: char) -> bool {
    let cluster = arg.strip_prefix('-').unwrap_or_default();
    cluster.chars().take_while(char::is_ascii_alphanumeric).any(|given| given == letter)
}

/// One dash or two; the value after `=` or in the next argument.
fn has_word<'a>(
    args: impl Iterator<Item = &'a &'a str>,
    is_name: impl Fn(&str) -> bool,
    value: Option<&str>,
) -> bool {
    let mut args = args.copied().peekable();
    while let Some(arg) = args.next() {
        let Some(flag) = arg.strip_prefix("--").or(arg.strip_prefix('-')) else { continue };
        let (name, given) = match flag.split_once('=') {
            Some((name, given)) => (name, Some(given)),
            None => (flag, args.peek().copied()),
        };
        if is_name(name) && value.is_none_or(|value| given.is_some_and(|g| any_text(value, g))) {
            return true;
        }
    }
    false
}

impl FromStr for CommandRule {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // Also of a pasted no-break space, which would become part of the last word.
        let text = text.trim();
        let invalid = |reason| Invalid::new("command rule", text, reason);
        let mut parts = shlex::split(text).ok_or_else(|| invalid("a quote is left open"))?;
        let is_operator = |part: &String| ["|", "||", "&&", ";", ">", "<"].contains(&part.as_str());
        let unquoted = text.split(['\'', '"', '\\']).next().unwrap_or_default();
        if parts.iter().any(is_operator) || unquoted.contains(['|', ';']) || unquoted.contains("&&")
        {
            return Err(invalid("a rule describes one program, not a line of shell"));
        }
        if parts.len() > 1 {
            parts.pop_if(|last| last == "*");
        }
        let mut parts = parts.into_iter();
        let program = parts.next().filter(|name| !name.is_empty() && !name.starts_with('-'));
        let program = program.ok_or_else(|| invalid("it starts with a program's name"))?;
        if program.contains(':') {
            return Err(invalid("separate the program from its arguments with spaces"));
        }
        let (mut words, mut flags) = (Vec::new(), Vec::new());
        for part in parts {
            match part.strip_prefix('-').filter(|rest| !["", "-"].contains(rest)) {
                None => words.push(part),
                // `-rf` is two flags; `-delete` and `-auto-approve` are one.
                Some(few) if few.len() <= 3 && few.bytes().all(|b| b.is_ascii_alphanumeric()) => {
                    flags.extend(few.chars().map(Flag::Letter));
                }
                Some(word) => {
                    let mut halves = word.trim_start_matches('-').splitn(2, '=').map(str::to_owned);
                    let name = halves.next().unwrap_or_default();
                    flags.push(Flag::Word { name, value: halves.next() });
                }
            }
        }
        Ok(Self { text: text.to_owned(), family: Family::of(&program), program, words, flags })
    }
}

impl fmt::Display for CommandRule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

stored_as_text!(CommandRule);
