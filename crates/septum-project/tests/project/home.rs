use std::os::unix::fs::PermissionsExt;

use crate::World;

/// Replaces the home's dotfiles with those that a box would have, and returns all their text.
fn enter_box(world: &World) -> String {
    let files = septum_project::home_settings(&world.home, &world.root, None, &|_| None);
    world.sh("rm -rf ../.[a-z]* ../dotfiles");
    let mut all = String::new();
    for file in files {
        let path = world.home.join(file.path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, &file.bytes).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(file.mode)).unwrap();
        all += str::from_utf8(&file.bytes).unwrap();
    }
    all
}

#[test]
fn git_keeps_its_identity_and_loses_its_credentials() {
    let world = World::repository(
        r#"put ../dotfiles/git '[user]\nname = Plain\nemail = home@example.com\n[include]\npath = ~/dotfiles/more
           [includeIf "gitdir:~/app/"]\npath = dotfiles/work\n[includeIf "gitdir:~/other/"]\npath = dotfiles/other'
           put ../dotfiles/more '[alias]\nst = "status -s # x"\n[core]\nexcludesFile = ~/dotfiles/ignore
           [credential]\nhelper = !echo CANARY\n[github]\ntoken = CANARY\n[http "https://h.test"]\nextraHeader = X: CANARY
           [url "https://u:CANARY@h.test/"]\ninsteadOf = h:'
           put ../dotfiles/work '[user]\nemail = work@example.com'; put ../dotfiles/other '[user]\nemail = other@example.com'
           put ../dotfiles/ignore '*.swp'; put ../.config/git/attributes '*.png binary'
           ln -s dotfiles/git ../.gitconfig; ln -s nowhere ../.npmrc; mkfifo ../.yarnrc"#,
    );
    assert!(!enter_box(&world).contains("CANARY"));
    let seen = world.sh(
        "for key in user.name user.email alias.st url.https://h.test/.insteadof; do command git config $key; done
         git check-ignore a.swp; git check-attr binary a.png",
    );
    assert_eq!(seen, "Plain\nwork@example.com\nstatus -s # x\nh:\na.swp\na.png: binary: set\n");
}

#[test]
fn signing_fails_with_a_clear_message() {
    for settings in [
        "git config --global commit.gpgsign true",
        "git config commit.gpgsign true",
        "put ../.gitconfig '[commit]\\ngpgsign\\n[gpg]\\nformat = ssh\\n[user]\\nsigningkey = ~/.ssh/id.pub'",
    ] {
        let world = World::repository(settings);
        enter_box(&world);
        let output = world.shell("git commit --allow-empty -m two").output().unwrap();
        assert!(!output.status.success());
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("signing key is outside the sandbox"),
            "{output:?}"
        );
        world.sh("git commit --allow-empty --no-gpg-sign -m two");
    }
}

#[test]
fn package_managers_keep_their_mirrors() {
    let world = World::new(
        r#"put ../.npmrc 'registry=https://mirror.test/npm/\r\n//mirror.test/:_authToken=CANARY\r\nhttps-proxy=http://p.test\r'
           put ../.config/pip/pip.conf '[global]\nindex-url = https://u:CANARY@mirror.test/simple'
           put ../.cargo/config.toml '[registries.x]\nindex = "sparse+https://mirror.test/"\ntoken = "CANARY"'
           put ../.cargo/credentials.toml 'CANARY'"#,
    );
    assert_eq!(
        enter_box(&world),
        "registry=https://mirror.test/npm/\r\n[global]\nindex-url = https://mirror.test/simple\n\
         [registries.x]\nindex = \"sparse+https://mirror.test/\"\n"
    );
}

#[test]
fn aliases_stay_whatever_their_names_and_tokens_go_whatever_theirs() {
    let world = World::new(
        r#"token=CANARY0123456789abcdefghij
           put ../.gitconfig "[alias]\npin = tag\nauth = log\n[gitlab]\npat = glpat-$token"
           put ../.npmrc "; npm_$token"; put ../.cargo/config.toml "[env]\nGH = 'ghp_$token'""#,
    );
    assert!(!enter_box(&world).contains("CANARY"));
    assert_eq!(world.sh("git config alias.pin; git config alias.auth"), "tag\nlog\n");
}
