//! Keeps secrets out of records.
//!
//! The box has only stand-ins for the policy's secrets. But a person can pass a raw one with
//! `--env` or type it into the command line, and from there it would reach an exec's record.

use std::borrow::Cow;

use parking_lot::RwLock;
use septum_audit::Event;
use septum_policy::{Policy, SecretSource};
use serde_json::Value;

const HIDDEN: &str = "[secret]";

/// Hiding shorter values would garble ordinary text.
const MIN_LENGTH: usize = 6;

pub struct Scrubber {
    known: RwLock<Vec<String>>,
}

impl Scrubber {
    /// Knows the policy's secrets, and the variables given to the box whose names suggest one.
    pub fn new(policy: &Policy) -> Self {
        let secrets = policy.secrets.values().filter_map(|secret| match &secret.from {
            SecretSource::Env(name) => std::env::var(name).ok(),
            // Reading a pipe would take the value away from the proxy.
            SecretSource::File(path) if path.is_file() => std::fs::read_to_string(path).ok(),
            _ => None,
        });
        let passed = policy.env.pass.iter().filter(|name| sounds_secret(name));
        let set = policy.env.set.iter().filter(|(name, _)| sounds_secret(name));
        let scrubber = Self { known: RwLock::default() };
        secrets
            .chain(passed.filter_map(|name| std::env::var(name).ok()))
            .chain(set.map(|(_, value)| value.clone()))
            .for_each(|value| scrubber.learn(&value));
        scrubber
    }

    /// Adds a value that became known later, such as a secret command's output.
    pub fn learn(&self, value: &str) {
        let (mut known, value) = (self.known.write(), value.trim());
        if value.len() >= MIN_LENGTH && !known.iter().any(|other| other == value) {
            known.push(value.to_owned());
            known.sort_by_key(|value| std::cmp::Reverse(value.len()));
        }
    }

    /// The values that are hidden, longest first.
    pub fn known(&self) -> Vec<String> {
        self.known.read().clone()
    }

    /// Hides known values, and what stands where credentials do.
    pub fn scrub(&self, text: &mut String) {
        if let Cow::Owned(hidden) = self.hide_known(text) {
            *text = hidden;
        }
        if let Some(hidden) = hide_credentials(text) {
            *text = hidden;
        }
    }

    /// As [`Self::scrub`] on each argument, and hides the one after a flag such as `--password`.
    pub fn scrub_args<'a>(&self, args: impl IntoIterator<Item = &'a mut String>) {
        let mut secret_next = false;
        for arg in args {
            if secret_next
                && arg.len() >= MIN_LENGTH
                && arg.bytes().all(is_token)
                && !arg.starts_with('-')
            {
                HIDDEN.clone_into(arg);
            }
            secret_next = arg.starts_with("--") && !arg.contains('=') && sounds_secret(arg);
            self.scrub(arg);
        }
    }

    pub(super) fn scrub_event(&self, event: &mut Event) {
        for text in [&mut event.resource, &mut event.rule, &mut event.remedy] {
            text.iter_mut().for_each(|text| self.scrub(text));
        }
        let Some(detail) = &mut event.detail else { return };
        let mut texts = Vec::new();
        each_text(detail, &mut |text| texts.push(text));
        self.scrub_args(texts);
    }

    pub(super) fn hide_known<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.known.read();
        known.iter().fold(text.into(), |text: Cow<str>, value| match text.contains(value) {
            true => text.replace(value, HIDDEN).into(),
            false => text,
        })
    }
}

pub(super) fn each_text<'a>(value: &'a mut Value, visit: &mut impl FnMut(&'a mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_text(field, visit)),
        _ => {}
    }
}

/// `NAME=value` and `Name: [Bearer ]value` where the name suggests a secret, and the password of
/// a URL. Only one run of token characters goes each time, so no command can hide behind it.
fn hide_credentials(text: &str) -> Option<String> {
    let (mut kept, mut from) = (String::new(), 0);
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    for (at, separator) in text.match_indices(['=', ':']) {
        let Some(before) = text.get(from..at) else { continue };
        let ahead_of_name = before.trim_end_matches(is_name);
        let mut value = text[at + 1..].trim_start_matches([' ', '"', '\'']);
        let password = separator == ":" && ahead_of_name.ends_with("://");
        if !password && !sounds_secret(&before[ahead_of_name.len()..]) {
            continue;
        }
        for scheme in ["bearer ", "basic ", "token "] {
            if value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)) {
                value = &value[scheme.len()..];
            }
        }
        let length = value.bytes().take_while(|byte| is_token(*byte)).count();
        if if password { value[length..].starts_with('@') } else { length >= MIN_LENGTH } {
            let start = text.len() - value.len();
            kept.extend([&text[from..start], HIDDEN]);
            from = start + length;
        }
    }
    (from > 0).then(|| kept + &text[from..])
}

fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-./+=~%".contains(&byte)
}

fn sounds_secret(name: &str) -> bool {
    const ENDINGS: [&str; 12] = [
        "token",
        "secret",
        "password",
        "passwd",
        "_pass",
        "_pwd",
        "passphrase",
        "key",
        "credentials",
        "auth",
        "authorization",
        "cookie",
    ];
    let ends_with = |ending: &str| {
        let start = name.len().checked_sub(ending.len());
        start.is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    ENDINGS.into_iter().any(ends_with)
}
