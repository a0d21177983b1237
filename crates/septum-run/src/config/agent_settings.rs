//! An agent's settings file for the box, from three sources.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use septum_policy::Settings;
use septum_policy::text::escape;
use serde_json::Value;

use super::{Error, disk};

/// The text for `path`: what is carried from the `host`'s file, under what the agent saved in this
/// project, under what the policy sets. Also gives the part that is not the agent's, for
/// [`reduce`]. None leaves a saved file that cannot be read as it is.
pub(super) fn compose(
    path: &Path,
    wanted: &Settings,
    host: &Path,
    kept: &Path,
    stand_ins: &BTreeMap<String, String>,
) -> Option<(String, Value)> {
    let mut given = Value::Object(Default::default());
    let own = fs::read_to_string(host).ok().and_then(|text| parse(path, &text).ok());
    for key in &wanted.carry {
        if let Some(value) = own.as_ref().and_then(|own| own.pointer(&format!("/{key}"))) {
            let nest = |inner, name: &str| serde_json::json!({ name: inner });
            lay(&mut given, key.rsplit('/').fold(value.clone(), nest), false);
        }
    }
    let mut result = given.clone();
    if kept.join(path).symlink_metadata().is_ok() {
        lay(&mut result, saved(kept, path)?, true);
    }
    let mut set = Value::Object(wanted.set.clone());
    fill_in(&mut set, stand_ins);
    lay(&mut given, set.clone(), false);
    lay(&mut result, set, false);
    Some((print(path, &result)?, given))
}

/// An agent saves its whole file. This takes out what it was only `given`, which would otherwise
/// hide the host's later changes. The box must be dead.
pub(super) fn reduce(home: &Path, path: &Path, given: &Value) -> Result<(), Error> {
    let is_file = disk::unlinked(home, path).is_some_and(|(_, found)| found.is_file());
    let Some(mut own) = is_file.then(|| saved(home, path)).flatten() else { return Ok(()) };
    subtract(&mut own, given);
    print(path, &own).map_or(Ok(()), |text| disk::replace(&home.join(path), text.as_bytes()))
}

/// Why nothing can be carried from the `host`'s file, if it has one.
pub(super) fn fault(host: &Path) -> Option<String> {
    let cause = parse(host, &fs::read_to_string(host).ok()?).err()?;
    Some(escape(&format!("no settings are carried from {}: {cause}", host.display())).into())
}

fn saved(home: &Path, path: &Path) -> Option<Value> {
    parse(path, &disk::text(&home.join(path), Some(home)).ok()?).ok()
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

/// The error quotes nothing: the file may hold a key.
fn parse(path: &Path, text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    if is_toml(path) {
        return toml::from_str(text).map_err(|_| "it is not valid TOML".into());
    }
    serde_json::from_str(text).map_err(|error| {
        format!("line {} is not plain JSON, which has no comments or trailing commas", error.line())
    })
}

fn print(path: &Path, value: &Value) -> Option<String> {
    if is_toml(path) {
        toml::to_string(value).ok()
    } else {
        serde_json::to_string_pretty(value).ok()
    }
}

fn lay(under: &mut Value, over: Value, join_lists: bool) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                lay(under.entry(key).or_insert(Value::Null), value, join_lists);
            }
        }
        (Value::Array(under), Value::Array(mut over)) if join_lists => {
            over.retain(|item| !under.contains(item));
            under.append(&mut over);
        }
        (under, over) => *under = over,
    }
}

/// Says whether nothing of `own` is left.
fn subtract(own: &mut Value, given: &Value) -> bool {
    match (own, given) {
        (Value::Object(own), Value::Object(given)) => {
            own.retain(|key, value| !given.get(key).is_some_and(|given| subtract(value, given)));
            own.is_empty()
        }
        (Value::Array(own), Value::Array(given)) => {
            own.retain(|item| !given.contains(item));
            own.is_empty()
        }
        (own, given) => own == given,
    }
}

/// The text `${NAME: -N}` stands for the last N characters of a secret's stand-in.
fn fill_in(value: &mut Value, stand_ins: &BTreeMap<String, String>) {
    let ending = |text: &str| {
        let (name, count) = text.strip_prefix("${")?.strip_suffix('}')?.split_once(": -")?;
        let stand_in = stand_ins.get(name)?;
        stand_in.get(stand_in.len().saturating_sub(count.parse().ok()?)..)
    };
    edit_texts(value, &|text| ending(text).map(str::to_owned));
}

/// Replaces each text, at any depth, for which `edit` has another.
pub(super) fn edit_texts(value: &mut Value, edit: &dyn Fn(&str) -> Option<String>) {
    match value {
        Value::Object(table) => table.values_mut().for_each(|inner| edit_texts(inner, edit)),
        Value::Array(list) => list.iter_mut().for_each(|inner| edit_texts(inner, edit)),
        Value::String(text) if let Some(edited) = edit(text) => *text = edited,
        _ => {}
    }
}
