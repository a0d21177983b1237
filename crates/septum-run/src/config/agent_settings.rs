//! An agent's settings file for the box, from three sources.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use septum_policy::Settings;
use serde_json::Value;

use super::disk;

/// The text for `path`: what is carried from the host's file, under what the agent saved in this
/// project, under what the policy sets. None leaves a saved file that cannot be read as it is.
pub(super) fn compose(
    path: &Path,
    wanted: &Settings,
    home: &Path,
    kept: &Path,
    stand_ins: &BTreeMap<String, String>,
) -> Option<String> {
    let is_toml = path.extension().is_some_and(|extension| extension == "toml");
    let parse = |text: String| -> Option<Value> {
        let text = text.trim_start_matches('\u{feff}');
        if is_toml { toml::from_str(text).ok() } else { serde_json::from_str(text).ok() }
    };
    let mut result = Value::Object(Default::default());
    let own = fs::read_to_string(home.join(path)).ok().and_then(parse).unwrap_or_default();
    for key in &wanted.carry {
        if let Some(value) = own.pointer(&format!("/{key}")) {
            let nest = |inner, name: &str| serde_json::json!({ name: inner });
            lay(&mut result, key.rsplit('/').fold(value.clone(), nest));
        }
    }
    if kept.join(path).symlink_metadata().is_ok() {
        lay(&mut result, parse(disk::text(&kept.join(path), Some(kept)).ok()?)?);
    }
    let mut set = Value::Object(wanted.set.clone());
    fill_in(&mut set, stand_ins);
    lay(&mut result, set);
    if is_toml { toml::to_string(&result).ok() } else { serde_json::to_string_pretty(&result).ok() }
}

fn lay(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, value)| lay(under.entry(key).or_insert(Value::Null), value));
        }
        (under, over) => *under = over,
    }
}

/// The text `${NAME: -N}` stands for the last N characters of a secret's stand-in.
fn fill_in(value: &mut Value, stand_ins: &BTreeMap<String, String>) {
    let ending = |text: &str| {
        let (name, count) = text.strip_prefix("${")?.strip_suffix('}')?.split_once(": -")?;
        let stand_in = stand_ins.get(name)?;
        stand_in.get(stand_in.len().saturating_sub(count.parse().ok()?)..)
    };
    match value {
        Value::Object(table) => table.values_mut().for_each(|inner| fill_in(inner, stand_ins)),
        Value::Array(list) => list.iter_mut().for_each(|inner| fill_in(inner, stand_ins)),
        Value::String(text) if let Some(ending) = ending(text) => *text = ending.to_owned(),
        _ => {}
    }
}
