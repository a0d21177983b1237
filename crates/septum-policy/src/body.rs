//! `[network.body.NAME]`: fields that a JSON request must not have.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Invalid, NetRule, paths::any_text, text};

/// Refuses requests by their content: those that ask an allowed server to call elsewhere, say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct BodyRule {
    /// The requests to look at. One of them whose body is not JSON is refused.
    pub to: Vec<NetRule>,
    pub refuse: Vec<Field>,
}

/// `PATH[=TEXT]`. In the path, `*` is any one key or index and `**` any depth. Without a text, the
/// field only has to be there, neither null nor an empty list.
#[derive(Clone, Debug, PartialEq)]
pub struct Field(String);

impl Field {
    pub(crate) fn is_in(&self, body: &Value) -> bool {
        let (path, text) = self.0.split_once('=').map_or((&*self.0, None), |(p, t)| (p, Some(t)));
        search(body, &path.split('/').collect::<Vec<_>>(), text)
    }
}

fn search(value: &Value, path: &[&str], text: Option<&str>) -> bool {
    let any_child = |path| match value {
        Value::Array(items) => items.iter().any(|item| search(item, path, text)),
        Value::Object(fields) => fields.values().any(|field| search(field, path, text)),
        _ => false,
    };
    match (path, text) {
        ([], Some(text)) => value.as_str().is_some_and(|found| is_like(text, found)),
        ([], None) => !value.is_null() && !value.as_array().is_some_and(Vec::is_empty),
        (["**", rest @ ..], _) => search(value, rest, text) || any_child(path),
        (["*", rest @ ..], _) => any_child(rest),
        ([key, rest @ ..], _) => value.get(key).is_some_and(|field| search(field, rest, text)),
    }
}

/// Servers differ in what case and spaces they forgive.
fn is_like(pattern: &str, found: &str) -> bool {
    any_text(&pattern.to_ascii_lowercase(), &text::shorten(found.trim(), 4096).to_ascii_lowercase())
}

impl FromStr for Field {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let path = text.split('=').next().unwrap_or_default();
        // Each `**` multiplies the cost of a search by the depth of the body.
        if path.split('/').any(str::is_empty) || path.matches("**").count() > 1 {
            let reason = "write PATH[=TEXT] with at most one `**`, as in tools/*/type=web_*";
            return Err(Invalid::new("field", text, reason));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

stored_as_text!(Field);
