use std::path::Path;

use septum_project::{Error, Project};

use crate::World;

fn discover(world: &World, cwd: &str) -> Project {
    Project::discover(&world.root.join(cwd), &world.home).unwrap()
}

#[test]
fn the_project_is_the_enclosing_work_tree_at_its_real_path() {
    let world =
        World::repository("mkdir -p a/b empty/.git; ln -s app/a ../link; git init -q inner");
    for cwd in [".", "a/b", "../link/b", "empty", ".git/refs"] {
        assert_eq!(
            discover(&world, cwd),
            Project { root: world.root.clone(), git_dir: None, points_astray: false }
        );
    }
    assert_eq!(discover(&world, "inner").root, world.root.join("inner"));
}

#[test]
fn the_home_and_what_holds_it_are_never_a_project() {
    let world = World::new("git init -q ..; mkdir sub; ln -s home ../../link");
    let linked_home = world.home.with_file_name("link");
    assert_eq!(
        Project::discover(&world.root.join("sub"), &linked_home).unwrap().root,
        world.root.join("sub")
    );
    for cwd in [&world.home, world.home.parent().unwrap(), Path::new("/")] {
        assert!(matches!(Project::discover(cwd, &linked_home), Err(Error::NotAProject { .. })));
    }
}

#[test]
fn worktrees_and_submodules_bring_their_git_directories() {
    let world = World::repository(
        "git worktree add -q ../fix; git clone -q . ../lib; git submodule -q add ../lib lib",
    );
    assert_eq!(discover(&world, "../fix").git_dir, Some(world.root.join(".git")));
    assert_eq!(discover(&world, "lib").git_dir, Some(world.root.join(".git/modules/lib")));
}

#[test]
fn a_pointer_adds_nothing_unless_its_target_points_back() {
    let world = World::repository(
        "git worktree add -q ../fix
         put ../plain/.git 'gitdir: ../app/.git'
         put ../thief/.git 'gitdir: ../app/.git/worktrees/fix'
         put ../forged/.git 'gitdir: worktrees/x'
         put ../forged/worktrees/x/gitdir \"$HOME/forged/.git\"
         put ../forged/worktrees/x/commondir \"$HOME/app/.git\"
         mkdir ../link; ln -s ../app/.git ../link/.git
         mkdir ../fifo; mkfifo ../fifo/.git",
    );
    for name in ["plain", "thief", "forged", "link", "fifo"] {
        let project = discover(&world, &format!("../{name}"));
        assert!(project.remarks([].iter())[0].contains("does not point back"));
        assert_eq!((project.root, project.git_dir), (world.home.join(name), None));
    }
}
