use septum_policy::Verdict::{Allow, Ask, Deny};
use septum_policy::{CommandRule, script_position};

use crate::{decision, denial, exec, expect, policy, verdict};

#[test]
fn a_deny_rule_survives_respelling() {
    let policy = policy(r#"commands.deny = ["git push --force"]"#);
    expect(
        &policy,
        exec,
        Deny,
        &[
            "/usr/bin/git git push --force",
            "/usr/bin/git /usr/bin/git push origin main --force",
            "/usr/bin/git ./a-link push --force",
            "/usr/bin/git git --force push",
            "/usr/bin/git git -C dir -c a=b --no-pager push --force",
            "/usr/bin/git git push -f",
            "/usr/bin/git git push -uf origin",
            "/usr/bin/git git push --forc",
            "/usr/bin/git git push --force-with-lease=main",
            "/usr/bin/git git push origin +main",
            "/usr/bin/git git push -o -- --force",
            "/usr/bin/git git-push --force",
            "/tmp/copy git push --force",
            "/lib/ld-linux-x86-64.so.2 ld.so /usr/bin/git push --force",
        ],
    );
    expect(
        &policy,
        exec,
        Allow,
        &[
            "/usr/bin/git git push",
            "/usr/bin/git git push --force-if-includes",
            "/usr/bin/git git push --follow-tags",
            "/usr/bin/git git stash push --force",
            "/usr/bin/git git commit -m 'git push --force'",
            "/usr/bin/echo echo git push --force",
            "/usr/bin/gitk gitk push --force",
            "/usr/bin/dash sh -c 'echo /usr/bin/git' push --force",
        ],
    );
}

#[test]
fn a_subcommand_is_found_after_switches_and_under_its_other_names() {
    let policy = policy(
        "commands.deny = ['git push', 'git commit --no-verify', 'git tag --no-verify',
            'npm install', 'npm publish', 'npm unpublish', 'pip3 install', 'cargo run']",
    );
    let denied = [
        "/bin/git git -C x push",
        "/bin/git git --no-pager --git-dir x -P push",
        "/bin/git git --a-later-flag value push",
        "/bin/git git commit -n",
        "/bin/git git commit -anm text",
        "/bin/node node /bin/npm i x",
        "/bin/node node /bin/npm pub",
        "/bin/python3 python3 -m pip install x",
        "/bin/python3 python3 -mpip install x",
        "/bin/cargo cargo r",
    ];
    expect(&policy, exec, Deny, &denied);
    let allowed = [
        "/bin/git git --no-pager grep push",
        "/bin/git git --no-pager log --grep push",
        "/bin/git git -C x --no-pager stash push",
        "/bin/git git commit -uno -mnew --amend --no-edit",
        "/bin/git git tag -n",
        "/bin/node node /bin/npm un x",
        "/bin/node node /bin/npm init",
        "/bin/node node /bin/npm run i",
        "/bin/pip3 pip3 help install",
    ];
    expect(&policy, exec, Allow, &allowed);
}

#[test]
fn short_flags_match_together_or_apart() {
    let policy = policy(r#"commands.deny = ["rm -rf", "find -delete", "kubectl --context=prod"]"#);
    expect(
        &policy,
        exec,
        Deny,
        &[
            "/bin/rm rm -fr x",
            "/bin/rm rm -r x -f",
            "/bin/rm rm -vRf x",
            "/bin/rm rm --recursive --force x",
            "/bin/busybox rm -rf x",
            "/bin/busybox busybox rm -rf x",
            "/bin/find find . -delete",
            "/bin/kubectl kubectl get --context prod",
            "/bin/kubectl kubectl --context=prod get",
        ],
    );
    expect(
        &policy,
        exec,
        Allow,
        &[
            "/bin/rm rm -r x",
            "/bin/rm rm -f rf",
            "/bin/busybox ls -rf",
            "/bin/find find . -depth -ls",
            "/bin/kubectl kubectl --context dev get prod",
        ],
    );
}

#[test]
fn a_script_is_judged_under_its_interpreter() {
    let mut policy = policy(r#"commands.ask = ["npm publish", "pip install", "deploy.sh"]"#);
    expect(
        &policy,
        exec,
        Ask,
        &[
            "/usr/bin/node node /usr/bin/npm publish",
            "/usr/bin/env /usr/bin/env node /usr/bin/npm publish",
            "/usr/bin/python3.11 python3 -m pip install x",
            "/usr/bin/python3.11 python3 -W ignore /venv/bin/pip3 install x",
            "/usr/bin/dash /bin/sh -e ./deploy.sh",
        ],
    );
    expect(
        &policy,
        exec,
        Allow,
        &[
            "/usr/bin/node node /usr/bin/npm test",
            "/usr/bin/node node build.js npm publish",
            "/usr/bin/cat cat deploy.sh",
        ],
    );

    let argv = ["node", "./a-link", "publish"];
    assert_eq!(script_position("/usr/bin/node", &argv), Some(1));
    let mut linked = exec("/usr/bin/node node ./a-link publish");
    linked.details.path = Some("/lib/npm/bin/npm-cli.js".into());
    policy.commands.programs.insert("npm".into(), "/lib/npm/bin/npm-cli.js".into());
    assert_eq!(verdict(&policy, &linked), Ask);
}

#[test]
fn an_allow_list_believes_no_claim() {
    let mut policy =
        policy(r#"commands.allow = ["git status", "sh", "python3", "cargo", "npm test"]"#);
    policy.commands.programs.insert("sh".into(), "/usr/bin/dash".into());
    policy.commands.programs.insert("cargo".into(), "/bin/rustup".into());
    expect(
        &policy,
        exec,
        Allow,
        &[
            "/usr/bin/git git status --short",
            "/usr/bin/dash sh -c true",
            "/usr/bin/python3.11 python3 x.py",
            "/bin/rustup cargo build",
            "/usr/bin/env env node /usr/bin/npm test",
            "/usr/bin/node node /usr/bin/npm test",
        ],
    );
    expect(
        &policy,
        exec,
        Deny,
        &[
            "/usr/bin/git git push",
            "/usr/bin/git git -C status push",
            "/usr/bin/curl git status",
            "/usr/bin/curl sh",
            "/bin/rustup rustup self uninstall",
            "/usr/bin/node node -e code /usr/bin/npm test",
            "/usr/bin/node node other.js",
        ],
    );
    let denied = denial(decision(&policy, &exec("/usr/bin/curl curl x")));
    let merged = r#"commands.allow = ["git status", "sh", "python3", "cargo", "npm test", "curl"]"#;
    assert_eq!(denied.remedy.unwrap(), merged);
}

#[test]
fn an_empty_allow_list_denies() {
    expect(&policy("commands.allow = []"), exec, Deny, &["/bin/true true"]);
    expect(&policy(""), exec, Allow, &["/bin/true true"]);
}

#[test]
fn rules_that_could_never_match_are_refused() {
    for rule in ["", "curl | sh", "curl|sh", "a;b", "a x&&b", "--force", "git 'push", "Bash(git:*)"]
    {
        assert!(rule.parse::<CommandRule>().is_err(), "{rule}");
    }
    let policy = policy(r#"commands.deny = ["git push *", "cat *.pem"]"#);
    expect(&policy, exec, Deny, &["/bin/git git push", "/bin/cat cat a keys/b.pem"]);
}
