use septum_policy::Verdict::{Allow, Ask, Deny};
use septum_policy::{Limits, Mode, Policy, Size};

use crate::{exec, expect, files::FULL, net, policy};

fn narrowed(trusted: &str, untrusted: &str) -> Policy {
    let mut merged = policy(trusted);
    merged.narrow(policy(untrusted));
    merged
}

#[test]
fn later_wins_but_a_deny_stands() {
    let mut merged = policy(
        "network.deny = ['a.test']\nlimits.memory = '1GiB'\nenv.set.A = '1'\nchanges.only = ['a']",
    );
    merged.merge(policy("network.allow = ['a.test', 'b.test']\nlimits.memory = '2GiB'\nenv.pass = ['A']\nchanges.only = ['b']"));
    expect(&merged, net, Deny, &["a.test:443"]);
    expect(&merged, net, Allow, &["b.test:443"]);
    assert_eq!(merged.limits.memory, Some(Size(2 << 30)));
    assert!(merged.env.set.is_empty() && merged.changes.only.unwrap().contains("b"));
}

#[test]
fn an_untrusted_file_keeps_its_restrictions_and_nothing_else() {
    let mut merged = Policy::default();
    let left_out = merged.narrow(policy(FULL));
    let mut expected = policy(
        r#"files.hide = ["secrets/**"]
        network.deny = ["DELETE api.example.com"]
        commands = { deny = ["git push --force"], ask = ["terraform apply"] }
        changes = { only = ["src/**"], max_files = 1, max_lines = 10, protect = ["deploy/**"] }
        rules.rego = ["policy.rego"]
        mcp.tools = ["read_file", "run_test"]
        plan = [{ goal = "Rename the helper", only = ["src/utils.ts"], max_files = 1, max_lines = 10 }]"#,
    );
    (expected.ceilings, expected.network.confirm) = (policy(FULL).limits, policy(FULL).network.ask);
    assert_eq!(merged, expected);
    for key in
        ["run.mode", "files.write", "network.allow", "secrets", "tools", "mcp.tools", "plan.check"]
    {
        assert!(left_out.contains(&key), "{key}");
    }
    assert_eq!(Policy::default().narrow(policy("network.deny = ['a.test']")), [""; 0]);
}

#[test]
fn an_untrusted_ask_opens_nothing() {
    let merged = narrowed("network.allow = ['a.test']", "network.ask = ['a.test', 'b.test']");
    expect(&merged, net, Ask, &["a.test:443"]);
    expect(&merged, net, Deny, &["b.test", "b.test:443"]);
}

#[test]
fn an_untrusted_limit_lowers_a_default_and_never_raises_it() {
    let defaults =
        Limits { memory: Some(Size(4 << 30)), disk: Some(Size(4 << 30)), ..Limits::default() };
    let mut merged = narrowed("", "limits = { memory = '1TiB', disk = '1GiB' }");
    let limits = merged.limits_over(defaults);
    assert_eq!((limits.memory, limits.disk), (defaults.memory, Some(Size(1 << 30))));
    merged.merge(policy("limits.disk = '8GiB'"));
    assert_eq!(merged.limits_over(defaults).disk, Some(Size(8 << 30)));
}

#[test]
fn an_untrusted_mode_only_guards_more_and_never_discards() {
    let mode =
        |trusted, untrusted: &str| narrowed(trusted, &format!("run.mode = '{untrusted}'")).run.mode;
    assert_eq!(mode("", "live"), None);
    assert_eq!(mode("", "discard"), Some(Mode::Hold));
    assert_eq!(mode("run.mode = 'live'", "staged"), Some(Mode::Staged));
    assert_eq!(mode("run.mode = 'hold'", "staged"), Some(Mode::Hold));
}

#[test]
fn untrusted_lists_intersect() {
    let merged = narrowed(
        "commands.allow = ['git', 'ls']\nchanges = { only = ['src'], max_files = 2 }\nmcp.tools = ['a', 'b']",
        "commands.allow = ['git', 'curl']\nchanges = { only = ['**'], max_files = 9 }\nmcp.tools = ['b', 'c']\nplan = [{}, {}]",
    );
    expect(&merged, exec, Allow, &["/bin/git git"]);
    expect(&merged, exec, Deny, &["/bin/ls ls", "/bin/curl curl"]);
    assert!(!merged.changes.only.unwrap().contains("docs/a"));
    assert_eq!((merged.changes.max_files, merged.plan.len()), (Some(2), 0));
    assert_eq!(merged.mcp.tools.unwrap(), ["b"]);
}
