//! Patterns over paths relative to the project. Nothing is compiled, so unused ones cost nothing.

use std::{fmt, os::unix::ffi::OsStrExt, path::Path, str::FromStr};

use fast_glob::glob_match;
use serde::{Deserialize, Serialize};

use crate::Invalid;

/// A glob with `*`, `?`, `**`, `[a-z]` and `{a,b}`. It covers what it matches and all beneath.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern {
    text: String,
    /// The text without a leading `./` and a final `/` or `/**`.
    stem: String,
    /// The text has no slash but a final one.
    bare: bool,
}

/// Paths to keep away from: `hide` and `protect`. As in `.gitignore`, a pattern without a slash
/// matches at any depth.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathSet(pub Vec<PathPattern>);

/// The paths that may change: `only`. Every pattern starts at the project's root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Lists")]
pub struct Scope(Vec<Vec<PathPattern>>);

impl PathPattern {
    /// The pattern for this path. A character that no pattern can spell becomes a `*`.
    pub fn literal(path: &str) -> Self {
        let unspelt =
            |c: char| c.is_control() || "\\{".contains(c) || c.is_whitespace() && path.ends_with(c);
        let parts: Vec<_> = path.split(unspelt).map(|part| escaped(part, "*?[]}!")).collect();
        let stem = parts.join("*");
        Self { text: format!("./{stem}"), stem, bare: false }
    }

    /// Whether the pattern, read from the project's root, covers `path`.
    pub fn covers(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref().as_os_str().as_bytes();
        let ends = path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(at, _)| at);
        !path.starts_with(b"/") && ends.chain([path.len()]).any(|end| self.is(&path[..end]))
    }

    /// Whether some path could be covered by both. A name with an extension is taken for a file.
    fn may_meet(&self, other: &Self) -> bool {
        let is_glob = |text: &str| text.contains(['*', '?', '[', '{', '\\']);
        for (ours, theirs) in self.stem.split('/').zip(other.stem.split('/')) {
            if [ours, theirs].iter().any(|part| part.contains("**") || part.contains('{')) {
                let is_file = !is_glob(&self.stem) && Path::new(&self.stem).extension().is_some();
                return !is_file || other.covers(&self.stem);
            }
            let alike = ours == theirs || glob_match(ours, theirs) || glob_match(theirs, ours);
            if !(alike || is_glob(ours) && is_glob(theirs)) {
                return false;
            }
        }
        true
    }

    /// The pattern read as a path, for asking whether another covers all of it.
    pub(crate) fn stem(&self) -> &str {
        &self.stem
    }

    fn covers_at_any_depth(&self, path: &Path) -> bool {
        if !self.bare {
            return self.covers(path);
        }
        path.as_os_str().as_bytes().split(|byte| *byte == b'/').any(|name| self.is(name))
    }

    /// Equality counts too, for names such as `app/[id]/page.tsx`.
    fn is(&self, path: &[u8]) -> bool {
        self.stem.as_bytes() == path || glob_match(&self.stem, path)
    }
}

impl FromStr for PathPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |reason| Err(Invalid::new("path pattern", text, reason));
        if text.starts_with('/') || text.starts_with("~/") || text.split('/').any(|s| s == "..") {
            return invalid("patterns are relative to the project; `./name` is at its root");
        }
        if text.starts_with('!') {
            return invalid("patterns cannot be negated");
        }
        if text.is_empty() || text.trim() != text || text.contains(char::is_control) {
            return invalid("it is empty, or has a control character or a space at its edge");
        }
        let mut after_backslash = text.split('\\').skip(1);
        if after_backslash.any(|rest| rest.starts_with(char::is_alphanumeric)) {
            return invalid("separate directories with `/`");
        }
        if text.matches('{').count() > 4 || text.len() > 4096 {
            return invalid("it has over 4 groups in braces, or over 4096 bytes");
        }
        let parts: Vec<_> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
        let stem = match parts.as_slice() {
            [] => "**".to_owned(),
            [stem @ .., "**"] if !stem.is_empty() => stem.join("/"),
            whole => whole.join("/"),
        };
        if let Err(error) = fast_glob::validate(&stem) {
            return Err(Invalid::new("path pattern", text, error));
        }
        Ok(Self { text: text.to_owned(), stem, bare: !text.trim_end_matches('/').contains('/') })
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

stored_as_text!(PathPattern);

impl PathSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first pattern that covers `path`, which is relative to the project.
    pub fn find(&self, path: impl AsRef<Path>) -> Option<&PathPattern> {
        self.0.iter().find(|pattern| pattern.covers_at_any_depth(path.as_ref()))
    }

    pub fn contains(&self, path: impl AsRef<Path>) -> bool {
        self.find(path).is_some()
    }
}

impl FromIterator<PathPattern> for PathSet {
    fn from_iter<I: IntoIterator<Item = PathPattern>>(patterns: I) -> Self {
        Self(patterns.into_iter().collect())
    }
}

impl Scope {
    /// `path` is relative to the project; an absolute path is outside every scope.
    pub fn contains(&self, path: impl AsRef<Path>) -> bool {
        self.0.iter().all(|list| list.iter().any(|pattern| pattern.covers(&path)))
    }

    /// Whether anything that `pattern` covers could lie in the scope.
    pub(crate) fn may_meet(&self, pattern: &PathPattern) -> bool {
        self.0.iter().all(|list| list.iter().any(|allowed| pattern.may_meet(allowed)))
    }

    /// The paths that lie in both scopes.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

impl FromIterator<PathPattern> for Scope {
    fn from_iter<I: IntoIterator<Item = PathPattern>>(patterns: I) -> Self {
        Self(vec![patterns.into_iter().collect()])
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |list: &Vec<PathPattern>| match list.as_slice() {
            [] => "nothing".to_owned(),
            _ => list.iter().map(|pattern| &*pattern.text).collect::<Vec<_>>().join(", "),
        };
        f.write_str(&self.0.iter().map(list).collect::<Vec<_>>().join(" within "))
    }
}

/// A file gives one list; a merged policy may hold several.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of path patterns")]
enum Lists {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

impl TryFrom<Lists> for Scope {
    type Error = Invalid;

    fn try_from(lists: Lists) -> Result<Self, Invalid> {
        let lists = match lists {
            Lists::One(list) => vec![list],
            Lists::Several(lists) => lists,
        };
        let parse = |list: &Vec<String>| list.iter().map(|text| text.parse()).collect();
        lists.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}

/// A glob in which only `*` and `**` are special.
pub(crate) fn wildcard(pattern: &str, text: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == text;
    }
    if !pattern.contains(['?', '[', '{', '\\', '!']) {
        return glob_match(pattern, text);
    }
    glob_match(escaped(pattern, "?[]{}\\!"), text)
}

/// A pattern in which `*` stands for any text, slashes included.
pub(crate) fn any_text(pattern: &str, text: &str) -> bool {
    pattern == text
        || pattern.contains('*') && wildcard(&pattern.replace('/', "\0"), &text.replace('/', "\0"))
}

fn escaped(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}
