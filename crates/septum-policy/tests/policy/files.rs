use std::path::{Path, PathBuf};

use septum_policy::{Policy, Size};

use crate::policy;

pub const FULL: &str = include_str!("full.toml");

#[test]
fn every_section_is_read() {
    let mut full = policy(FULL);
    full.anchor(Path::new("/p"), Path::new("/h"));
    assert_eq!(full.files.read, [PathBuf::from("/h/datasets")]);
    assert_eq!(full.files.write, [PathBuf::from("/p/../shared-lib")]);
    assert_eq!(full.limits.memory, Some(Size(2 << 30)));
    assert_eq!(full.tools["install"].network[0].to_string(), "GET packages.example.com");
    assert_eq!(full.plan[0].check.as_ref().unwrap().argv, ["npm", "test"]);
    let (secret, host) = (&full.secrets["SHORT_LIVED"], "api.example.com".parse().unwrap());
    assert!(secret.binds(&host, 8443) && !secret.binds(&host, 443));
    assert!(full.secrets["API_TOKEN"].binds(&host, 8443));
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    assert_eq!(policy(&saved).version(), policy(FULL).version());
    assert_eq!(policy("env.set.A = '''a\r\nb'''"), policy("env.set.A = \"a\\nb\""));
    assert_ne!(policy(&FULL.replace("128", "129")).version(), policy(FULL).version());
}

#[test]
fn a_merged_policy_survives_being_stored() {
    let mut merged = policy(FULL);
    merged.narrow(policy(&format!("{}\n", FULL.replace("[commands]", "[commands]\nallow = []"))));
    let stored: Policy = serde_json::from_str(&serde_json::to_string(&merged).unwrap()).unwrap();
    assert_eq!(stored, merged);
}

#[test]
fn errors_name_the_line_and_the_way_forward() {
    for (toml, expected) in [
        ("version = 1\n\n[netwrk]", "line 3: unknown key `netwrk`; did you mean `network`?"),
        ("[network]\n# c\nalow = []", "line 3: unknown key `alow`; did you mean `allow`?"),
        ("[limits]\nMemory = '1GiB'", "line 2: unknown key `Memory`; did you mean `memory`?"),
        ("[audit]\nx = 1", "line 2: unknown key `x`; did you mean `witness`?"),
        ("[[plan]]\nmax-files = 1", "line 2: unknown key `max-files`; did you mean `max_files`?"),
        (
            "[tools]\nt = { argv = ['a'], netwok = [] }",
            "line 2: unknown key `netwok`; did you mean `network`?",
        ),
        (
            "[secrets.A]\nhosts = ['a']\nfrom = { evn = 'A' }",
            "line 3: unknown key `evn`; did you mean `env`?",
        ),
        ("allow = ['a.test']", "unknown key `allow`; it belongs under [commands] or [network]"),
        ("[secrets.A]\nfrom = 'env:A'", r#"as in from = { env = "NAME" }"#),
        ("secrets.A = 'a.test'", "a table with `from` and `hosts`"),
        ("run.mode = 'hld'", "line 1: unknown value `hld`; did you mean `hold`?"),
        ("version = 2\n[future]", "policies of version 1, not 2"),
        (
            "[network]\nallow = [\n'a.test',\n'https://b.test']",
            "line 4: `https://b.test` is not a valid network rule",
        ),
        ("[limits]\nmemory = 512", "line 2: `512` is not a valid size: give a unit"),
        ("[limits]\npids = 0", "line 2:"),
        ("[changes]\nonly = ['/src']", "line 2: `/src` is not a valid path pattern"),
        ("[tools]\nt = 'cargo test'", "an argument list"),
        ("[tools]\nt = []", "line 2: the command is empty"),
        ("[secrets.A]\nfrom = { env = 'A' }\nhosts = ['*']", "none of them `*`"),
        ("limits.pids = '128'", "a whole number above zero, without quotes"),
        ("network.allow = 'a.test'", "a list in [brackets]"),
        ("```toml\nversion = 1\n```", "Markdown fence"),
        ("run.name = “a”", "typographic quotes"),
        ("state.keep = ['../x']", "relative to the home"),
        ("[rules]\n'$programs' = [{}]", "Septum's own"),
        ("\"\\u001b[2J\" = 1", r"unknown key `\u{1b}[2J`"),
    ] {
        let message = Policy::from_toml(toml).unwrap_err().to_string();
        assert!(message.contains(expected), "{toml:?} gave {message}");
    }
}
