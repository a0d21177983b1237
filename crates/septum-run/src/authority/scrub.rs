//! Keeps secrets out of records.
//!
//! The box has only stand-ins for the policy's secrets. But a person can pass a raw one with
//! `--env` or type it into the command line, and from there it would reach an exec's record.

use std::borrow::Cow;

use parking_lot::RwLock;
use septum_audit::Event;
use septum_policy::{Policy, SecretSource};
use serde_json::Value;

use super::credentials::{
    HIDDEN, MIN_LENGTH, announces_secret, hide_credentials, is_scheme, looks_like_shell,
    sounds_secret, url_password, word_length,
};

pub struct Scrubber {
    known: RwLock<Vec<String>>,
}

impl Scrubber {
    /// Knows the policy's secrets, and of the variables given to the box those whose names suggest
    /// one, and the passwords of those that are URLs.
    pub fn new(policy: &Policy) -> Self {
        let secrets = policy.secrets.values().filter_map(|secret| match &secret.from {
            SecretSource::Env(name) => std::env::var(name).ok(),
            // Reading a pipe would take the value away from the proxy.
            SecretSource::File(path) if path.is_file() => std::fs::read_to_string(path).ok(),
            _ => None,
        });
        let scrubber = Self { known: RwLock::default() };
        secrets.for_each(|value| scrubber.learn(&value));
        let learn_from = |name: &str, value: &str| {
            let whole = sounds_secret(name).then_some(value);
            whole.into_iter().chain(url_password(value)).for_each(|it| scrubber.learn(it));
        };
        for name in &policy.env.pass {
            learn_from(name, &std::env::var(name).unwrap_or_default());
        }
        policy.env.set.iter().for_each(|(name, value)| learn_from(name, value));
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
        self.scrub_as(text, true);
    }

    /// As [`Self::scrub`] on each argument. The value of a flag such as `--password` goes whole,
    /// unless it could be a line of shell, which must not hide behind such a flag.
    pub fn scrub_args<'a>(&self, args: impl IntoIterator<Item = &'a mut String>) {
        let (mut secret_next, mut after_code_flag) = (false, false);
        for arg in args {
            let is_value = secret_next && !arg.starts_with('-');
            if is_value && is_scheme(arg) {
                continue;
            }
            secret_next = announces_secret(arg);
            let value = match is_value {
                true => Some(0),
                false => (arg.starts_with("--").then(|| arg.find('=')).flatten())
                    .filter(|at| sounds_secret(&arg[..*at]))
                    .map(|at| at + 1),
            };
            let may_be_code = |arg: &str| after_code_flag || looks_like_shell(arg);
            if let Some(start) = value {
                // A known value may reach past the word that is hidden here.
                *arg = self.hide_known(arg).into_owned();
                let rest = arg.get(start..).unwrap_or_default();
                let length = if may_be_code(arg) { word_length(rest) } else { rest.len() };
                if length >= MIN_LENGTH {
                    arg.replace_range(start..start + length, HIDDEN);
                }
            }
            let in_shell = arg.contains("://") && may_be_code(arg);
            self.scrub_as(arg, in_shell);
            after_code_flag |= arg.starts_with(['-', '+'])
                && arg[1..].bytes().all(|byte| byte.is_ascii_alphabetic())
                && arg.contains('c');
        }
    }

    pub(super) fn scrub_event(&self, event: &mut Event) {
        for text in [&mut event.resource, &mut event.rule, &mut event.remedy] {
            text.iter_mut().for_each(|text| self.scrub(text));
        }
        event.detail.iter_mut().for_each(|detail| self.scrub_value(detail));
    }

    pub(super) fn scrub_value(&self, value: &mut Value) {
        let mut texts = Vec::new();
        each_text(value, &mut |text| texts.push(text));
        self.scrub_args(texts);
    }

    fn scrub_as(&self, text: &mut String, in_shell: bool) {
        if let Cow::Owned(hidden) = self.hide_known(text) {
            *text = hidden;
        }
        if let Some(hidden) = hide_credentials(text, in_shell) {
            *text = hidden;
        }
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
