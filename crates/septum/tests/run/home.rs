//! What the box shows of the home, and what it keeps.

use septum_testkit::Scene;

#[test]
fn temporary_places_are_writable_and_private() {
    let scene = Scene::new();
    scene.sh("mkdir ~/.cache ~/.npm").ok();
    let name = scene.root.file_name().unwrap().to_str().unwrap();
    let each = |action| {
        format!(
            "for d in /tmp /var/tmp /dev/shm ${{TMPDIR:-/tmp}} ~/.cache ~/.npm; do f=$d/{name}.x; {action}; done"
        )
    };
    scene.run(&each("mkdir -p $d; echo x > $f")).ok();
    scene.sh(&each("test ! -e $f")).ok();
}

#[test]
fn a_tool_that_links_elsewhere_in_the_home_runs_without_its_neighbours_keys() {
    let scene = Scene::new();
    scene.program(
        "../tools/hello/bin/hello",
        "#!/bin/sh\ncat $(dirname $(readlink -f $0))/../lib/words",
    );
    scene.write("../tools/hello/lib/words", "hello");
    scene.write("../tools/hello/credentials.json", "canary");
    scene.write("../.local/share/notes", "canary");
    let ran = scene.sh("mkdir ~/.local/bin; ln -s ~/tools/hello/bin/hello ~/.local/bin
        PATH=~/.local/bin:$PATH septum run -- sh -c 'hello; grep -rs canary ~; ! touch ~/tools/hello/lib/x'");
    assert_eq!(ran.ok(), "hello");
}

#[test]
fn linked_and_dangling_dotfiles_and_a_linked_home_keep_gits_identity() {
    let scene = Scene::new();
    let ran = scene.sh(
        "mkdir ~/dotfiles; mv ~/.gitconfig ~/dotfiles/git; ln -s dotfiles/git ~/.gitconfig
        for name in .npmrc .cargo .rustup .config .cache; do ln -s nowhere ~/$name; done
        ln -s home ~/../link; export HOME=$(dirname ~)/link; cd ~/project
        septum run -- sh -ec 'git config user.email; cd ~/project; mkdir ~/.cache'",
    );
    assert_eq!(ran.ok(), "test@example.com");
}

#[test]
fn the_hosts_cache_is_read_and_never_written_and_additions_stay_with_the_project() {
    let scene = Scene::new();
    scene.write("../.cargo/registry/old", "old");
    scene.write("../.cargo/credentials.toml", "canary");
    let first = "cd ~/.cargo; cat registry/old; echo new > registry/new; echo ! > registry/old
        mkdir -p ~/.cache/pip; echo wheel > ~/.cache/pip/w; test ! -e credentials.toml";
    assert_eq!(scene.run(first).ok(), "old");
    assert_eq!(scene.sh("cd ~/.cargo/registry; ls; cat old").ok(), "old\nold");
    scene.run_with(&["--discard"], "echo dropped > ~/.cargo/registry/new").ok();
    assert_eq!(scene.run("cat ~/.cargo/registry/new ~/.cache/pip/w").ok(), "new\nwheel");
    let other = "mkdir ~/other; cd ~/other; septum run -- sh -c 'cat ~/.cargo/registry/*'";
    assert_eq!(scene.sh(other).ok(), "old");
}

#[test]
fn state_saved_by_lock_and_rename_is_there_next_time() {
    let scene = Scene::new();
    scene.write("../keep.toml", "version = 1\n[state]\nkeep = ['.agent.json']");
    let save = "cd; mkdir .agent.json.lock; cat .agent.json > .new || true; echo once >> .new
        mv .new .agent.json; rmdir .agent.json.lock; cat .agent.json";
    let run = || scene.run_with(&["--policy", "../keep.toml"], save);
    assert_eq!((run().ok(), run().ok()), ("once", "once\nonce"));
    assert_eq!(scene.read("../.agent.json"), None);
}

#[test]
fn the_home_and_the_root_are_never_a_project() {
    let scene = Scene::new();
    for place in ["~", "/", "~/.."] {
        let ran = scene.sh(&format!("cd {place}; septum run -- echo ran"));
        assert_eq!(ran.exits(125).out, "");
    }
}

#[test]
fn granted_paths_are_read_only_or_staged() {
    let scene = Scene::new();
    scene.write("../data/set", "data");
    scene.write("../lib/code", "old");
    scene.run("cat ../data/set").exits(1);
    let script = "cat ../data/set; ! touch ../data/x; echo new > ../lib/code";
    assert_eq!(scene.run_with(&["--read", "../data", "--write", "../lib"], script).ok(), "data");
    assert_eq!(
        (scene.read("../lib/code").unwrap(), scene.read("../data/x")),
        ("new\n".into(), None)
    );
    scene.run_with(&["--read", ".."], "true").exits(125).says("whole home");
    scene.run_with(&["--read", "../absent"], "true").exits(125).says("absent");
}

#[test]
fn a_trimmed_rustup_home_has_the_directories_that_rustup_insists_on() {
    let scene = Scene::new();
    scene.sh("mkdir -p ~/.rustup/toolchains; touch ~/.rustup/settings.toml").ok();
    scene.run("mkdir -p ~/.rustup/update-hashes").ok();
    scene.sh("test ! -e ~/.rustup/update-hashes").ok();
}

#[test]
fn a_cache_that_a_variable_moves_is_in_its_usual_place() {
    let scene = Scene::new();
    scene.write("../code/go/pkg/mod/a", "module");
    scene.write("../caches/pip/a", "wheel");
    scene.write("../notes", "canary");
    let ran = scene.sh("GOPATH=~/code/go:/other XDG_CACHE_HOME=~/caches UV_CACHE_DIR=~ \\
        septum run -- sh -c 'cat ~/go/pkg/mod/a ~/.cache/pip/a; ! grep -rs canary ~'");
    assert_eq!(ran.ok(), "modulewheel");
    scene.write("../papers/a", "canary");
    scene.sh("mkdir .cache; ln -s ~/papers .cache/pip; ln -s $PWD ~/alias").ok();
    for project in ["$PWD", "~/alias"] {
        scene
            .sh(&format!(
                "XDG_CACHE_HOME={project}/.cache septum run -- sh -c '! grep -rs canary ~'"
            ))
            .ok();
    }
}

#[test]
fn the_account_has_the_boxs_home_and_the_machine_its_own_name() {
    let script = "test $(getent passwd $(id -u) | cut -d: -f6) = $HOME &&
        getent ahostsv4 $(uname -n) | grep -qw $(uname -n)";
    Scene::new().run(script).ok();
}

#[test]
fn variables_that_steer_tools_arrive_without_logins() {
    let ran = Scene::new().sh("RUST_LOG=debug PIP_INDEX_URL=https://me:can/ary@h.test/simple \\
        septum run -- printenv RUST_LOG PIP_INDEX_URL FAKEROOTDONTTRYCHOWN");
    assert_eq!(ran.ok(), "debug\nhttps://h.test/simple\n1");
}

#[test]
fn scratch_goes_even_if_nothing_can_be_kept() {
    let scene = Scene::new();
    scene.run("true").ok();
    scene
        .sh("cd $(find ~/.. -type d -path '*/septum/projects'); for p in *; do touch $p/kept; done")
        .ok();
    scene.run("mkdir -p ~/.cache/pip; touch ~/.cache/pip/a ~/.junk").exits(0).says("kept");
    assert_eq!(scene.sh("find ~/.. -name .junk").ok(), "");
}

#[test]
fn a_python_environment_comes_without_its_variables() {
    let scene = Scene::new();
    scene.write("../envs/a/pyvenv.cfg", "");
    scene.program("../envs/a/bin/tool", "#!/bin/sh\necho ran");
    scene.write("../envs/a/bin/postactivate", "export API_KEY=canary");
    for named in ["VIRTUAL_ENV=~/envs/a", ""] {
        let run = "PATH=~/envs/a/bin:$PATH septum run -- sh -c 'tool; ! grep -rs canary ~/envs'";
        let ran = scene.sh(&format!("mkdir -p ~/envs/a/lib; {named} {run}"));
        assert_eq!(ran.ok(), "ran");
    }
}

#[test]
fn a_directory_on_the_path_comes_without_the_files_that_a_survey_would_mask() {
    let scene = Scene::new();
    for name in ["prod.env", "client_secret.json", "api_key.txt"] {
        scene.write(format!("../bin/{name}"), "canary");
    }
    scene.program("../bin/rotate-secrets.sh", "#!/bin/sh\necho ran");
    let ran = scene.sh("PATH=~/bin:$PATH septum run -- sh -c 'rotate-secrets.sh; ls ~/bin'");
    assert_eq!(ran.ok(), "ran\nrotate-secrets.sh");
}

#[test]
fn libraries_that_variables_name_come_without_their_secrets() {
    let scene = Scene::new();
    scene.write("../other/pkg/__init__.py", "print('imported')");
    scene.write("../a.jar", "jar");
    for name in ["notes", "other/.env", "other/pkg/deep/.env", "other/.git/config", "papers/a"] {
        scene.write(format!("../{name}"), "token=canary");
    }
    let ran = scene.sh("ln -s ~/papers planted; ln -s $PWD ~/alias
        PYTHONPATH=~/other:~:~/alias/planted CLASSPATH=~/a.jar:~/notes septum run -- sh -ec \\
            'python3 -c \"import pkg\"; cat $HOME/a.jar; ! grep -rs canary ~'");
    assert_eq!(ran.ok(), "imported\njar");
}

#[test]
fn options_arrive_without_tokens_and_without_what_the_box_lacks() {
    let ran = Scene::new().sh(
        "MAKEFLAGS='s -j2 --jobserver-auth=3,4' PYTEST_ADDOPTS=--api-token=canary \\
        MAVEN_OPTS='-Dhttps.proxyHost=p.test -Xmx1g' GIT_INDEX_FILE=~/index \\
        septum run -- sh -c 'echo $MAKEFLAGS $PYTEST_ADDOPTS $MAVEN_OPTS $GIT_INDEX_FILE'",
    );
    assert_eq!(ran.ok(), "s -j2 --api-token= -Xmx1g");
}

#[test]
fn a_project_has_the_name_of_the_link_that_led_to_it() {
    let scene = Scene::new();
    scene.write("sub/b", "b");
    let ran = scene.sh("ln -s project ~/link; ln -s . ~/above
        for way in link above/project; do cd ~/$way/sub; PATH=$PWD:$PATH septum run -- cat $PWD/b; done");
    assert_eq!((ran.ok(), ran.err.as_str()), ("bb", ""));
}

#[test]
fn a_home_that_cannot_be_made_points_to_the_variable() {
    Scene::new().sh("HOME=/usr/absent septum run -- true").exits(125).says("SEPTUM_HOME");
}
