//! Reading a policy file.

use std::path::{Component, Path, PathBuf};

use crate::{Limits, Policy, SecretSource, policy::Format, text};

/// What is wrong with a policy file, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct FileError {
    pub line: Option<usize>,
    pub message: String,
}

impl Policy {
    /// Parses one layer. Its paths stay as written until [`Self::anchor`].
    pub fn from_toml(source: &str) -> Result<Self, FileError> {
        /// A later version's file is told as that, not by the first key that is new in it.
        #[derive(serde::Deserialize)]
        struct Versioned {
            #[serde(default, rename = "version")]
            _version: Format,
        }
        // The parser would keep a CR within a string of several lines.
        let source = &source.replace("\r\n", "\n");
        let policy: Self = toml::from_str(source).map_err(|error| {
            let error = toml::from_str::<Versioned>(source).err().unwrap_or(error);
            let before = error.span().and_then(|span| source.as_bytes().get(..span.start));
            let line = before.map(|text| text.iter().filter(|byte| **byte == b'\n').count() + 1);
            let shown = line.and_then(|line| source.lines().nth(line - 1)).unwrap_or_default();
            FileError { line, message: explain(error.message(), shown) }
        })?;
        policy.check().map_err(|message| FileError { line: None, message })?;
        Ok(policy)
    }

    /// Makes every path absolute: `~` is `home`, and a relative path starts at `base`.
    pub fn anchor(&mut self, base: &Path, home: &Path) {
        for path in self.paths_mut() {
            let whole = match path.strip_prefix("~") {
                Ok(rest) => home.join(rest),
                Err(_) => base.join(&path),
            };
            *path = whole.components().collect();
        }
    }

    /// Every path of the host that the policy names.
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let secrets = self.secrets.values_mut().filter_map(|secret| match &mut secret.from {
            SecretSource::File(path) => Some(path),
            _ => None,
        });
        (self.files.read.iter_mut().chain(&mut self.files.write))
            .chain(&mut self.network.sockets)
            .chain(&mut self.rules.rego)
            .chain(secrets)
    }

    /// What no single value's type can say.
    fn check(&self) -> Result<(), String> {
        if self.ceilings != Limits::default()
            || !self.network.confirm.is_empty()
            || self.commands.within.is_some()
            || !self.commands.programs.is_empty()
            || !self.rules.programs.is_empty()
        {
            return Err("keys that start with `$` are Septum's own".into());
        }
        if self.network.publish.contains(&0) {
            return Err("network.publish: a port is a number from 1 to 65535".into());
        }
        if let Some((name, _)) = self.env.set.iter().find(|(_, value)| value.contains('\0')) {
            return Err(format!("env.set.{name}: a value cannot contain a NUL"));
        }
        let plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if let Some(name) =
            self.tools.keys().find(|name| name.is_empty() || !name.chars().all(plain))
        {
            return Err(format!("tools: name {name:?} with letters, digits, `_`, `-` and `.`"));
        }
        let beneath = |path: &&PathBuf| {
            path.file_name().is_some()
                && !path.starts_with("~")
                && path.components().all(|part| matches!(part, Component::Normal(_)))
        };
        let in_home =
            [&self.state.keep, &self.state.shared, &self.agent.instructions].into_iter().flatten();
        match in_home.chain(self.agent.settings.keys()).find(|path| !beneath(path)) {
            Some(path) => Err(format!("write {path:?} relative to the home, as in \".tool\"")),
            None => Ok(()),
        }
    }
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`", and names the usual causes of
/// a syntax error.
fn explain(message: &str, line: &str) -> String {
    let unknown = [("unknown field `", "key"), ("unknown variant `", "value")];
    let reworded = unknown.into_iter().find_map(|(prefix, what)| {
        let (typed, known) = message.strip_prefix(prefix)?.rsplit_once("`, expected ")?;
        let known = known.split('`').skip(1).step_by(2).filter(|name| !name.starts_with('$'));
        let known: Vec<_> = known.collect();
        let nearest = text::nearest(typed, known.iter().copied())?;
        let advice = match tables_with(typed).filter(|_| what == "key") {
            Some(tables) => format!("it belongs under {tables}"),
            None => format!("did you mean `{nearest}`?"),
        };
        let (typed, known) = (text::shorten(typed, 80), known.join(", "));
        Some(format!("unknown {what} `{typed}`; {advice} (valid here: {known})"))
    });
    let code = line.split('#').next().unwrap_or_default();
    let hint = match () {
        () if code.contains(['“', '”', '‘', '’']) => " (the line has typographic quotes)",
        () if code.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => {
            " (the line has a no-break or other unusual space)"
        }
        () if code.starts_with("```") => " (the line is a Markdown fence; remove it)",
        () if code.trim() == "[plan]" => " (each step starts with `[[plan]]`)",
        () => "",
    };
    let plain = message
        .replace("expected a nonzero u64", "expected a whole number above zero, without quotes")
        .replace("expected u16", "expected a port number, without quotes")
        .replace("expected u64", "expected a whole number, without quotes")
        .replace("expected i64", "expected a whole number, without quotes")
        .replace("expected a map", "expected a table")
        .replace("invalid type: map", "invalid type: table")
        .replace("invalid type: sequence", "invalid type: list")
        .replace("expected a sequence", "expected a list in [brackets]");
    let message = reworded.unwrap_or_else(|| text::shorten(plain.trim(), 600).into_owned());
    format!("{}{hint}", text::escape(&message))
}

/// The tables that have this key, as `[network] or [commands]`.
fn tables_with(key: &str) -> Option<String> {
    let all = serde_json::to_value(Policy::default()).ok()?;
    let tables = all.as_object()?.iter().filter(|(name, _)| !name.starts_with('$'));
    let having = tables.filter(|(_, table)| table.get(key).is_some());
    having.map(|(name, _)| format!("[{name}]")).reduce(|a, b| format!("{a} or {b}"))
}
