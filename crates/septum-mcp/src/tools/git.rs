//! `git_diff` and `git_commit`. Git runs in the box, and no word of the model's can be an option.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use septum_policy::text::{decode, escape};
use septum_policy::{Authorize, Tool, Verdict};
use septum_run::{Launch, Output};
use serde::Deserialize;

use super::commands::{self, Before};
use super::mixed::Tally;
use super::place::Place;
use crate::reply::{Failure, Page, Reply};
use crate::session::{Call, Session};

const DIFF: &str =
    "diff --no-color --no-ext-diff --no-textconv --no-renames --src-prefix=a/ --dst-prefix=b/";
/// Well below what an `exec` takes.
const PATHS_AT_ONCE: usize = 200;
const MIXED: &str = "Files are committed whole, and those under other_work also had uncommitted \
    changes that this session did not make. They are in the commit now: tell the person.";

#[derive(Deserialize)]
struct Within {
    path: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    message: String,
}

struct Git<'a>(&'a Session, &'a Call);

pub fn diff(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let (Within { path }, page) = (call.parse()?, call.parse::<Page>()?);
    let top = Place::to_read(session, call, path.as_deref().unwrap_or_default())?;
    let (git, mut withheld, mut files_read) = (Git(session, call), 0, Vec::new());
    // A hidden file looks deleted to git, which would print what it held.
    let mut may_show = |path: &Path| {
        let place = Place::new(path.to_owned());
        let allowed = session.asker.preview(&place.reading(call)) == Verdict::Allow;
        withheld += usize::from(!allowed && !session.run.policy().files.hide.contains(path));
        let shown = allowed && session.authorize(call, &place.reading(call)).is_ok();
        files_read.extend(shown.then_some(place.name));
        shown
    };
    let mut patch = Vec::new();
    let mut new = Vec::new();
    if session.view.stat(Path::new(".git")).is_ok() {
        let (mut known, untracked): (Vec<_>, Vec<_>) =
            git.status(&top.path)?.into_iter().partition(|(_, is_known)| *is_known);
        known.retain(|(path, _)| may_show(path));
        for some in known.chunks(PATHS_AT_ONCE) {
            patch.extend(git.succeed(
                &format!("{DIFF} HEAD --"),
                some.iter().map(|(path, _)| path),
                b"",
            )?);
        }
        new.extend(untracked.into_iter().map(|(path, _)| path).filter(|path| may_show(path)));
    } else {
        let mut changed = session.run.changed_paths()?;
        changed.retain(|path| path.starts_with(&top.path) && may_show(path));
        patch = session.run.patch(&|path| changed.iter().any(|it| it == path))?;
    }
    for path in new {
        call.go_on()?;
        patch.extend(added(session, &path));
    }
    let reply = Reply { files_read, ..Reply::from("git:diff") }.decoded_from(&patch);
    let mut reply = reply.page("patch", &decode(&patch), page);
    reply.facts.extend((withheld > 0).then(|| ("files_withheld_by_policy", withheld.into())));
    Ok(reply)
}

pub fn commit(session: &Session, call: &Call) -> Result<Reply, Failure> {
    let Message { message } = call.parse()?;
    if message.trim().is_empty() || message.contains('\0') {
        return Err(Failure::new("the message is empty, or holds a NUL"));
    }
    let (git, before) = (Git(session, call), Before::now(session)?);
    let ours = BTreeSet::from_iter(session.run.changed_paths()?);
    let mut paths = git.status(Path::new(""))?;
    paths.retain(|(path, is_known)| {
        ours.contains(path) && (*is_known || !holds_secrets(session, path))
    });
    if paths.is_empty() {
        return Err(Failure::new("nothing to commit: this session has no uncommitted changes"));
    }
    let list: Vec<u8> =
        paths.iter().flat_map(|(path, _)| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    git.succeed("update-index --add --remove -z --stdin", [""; 0], &list)?;
    let paths = BTreeSet::from_iter(paths.into_iter().map(|(path, _)| path));
    let mixed = git.with_other_work(&paths)?;
    let words = "commit --only --pathspec-from-file=- --pathspec-file-nul --message";
    let output = git.run(words, [&message], &list)?;
    let failed = output.exit.status != 0;
    let mut reply = Reply { failed, ..commands::shown(Reply::from("git:commit"), output) };
    if !failed {
        session.committed.lock().extend(paths);
        if !mixed.is_empty() {
            reply = Reply { advice: Some(MIXED), ..reply.part("other_work", mixed) };
        }
    }
    before.complete(session, reply)
}

impl Git<'_> {
    /// A line for each of the added `paths` that has changes which the session did not make.
    fn with_other_work(&self, paths: &BTreeSet<PathBuf>) -> Result<String, Failure> {
        let (ours, mut named) = (Tally::of(&self.0.run.patch(&|_| true)?), String::new());
        let is_open =
            |path: &&PathBuf| ours.builds_on(path) && !self.0.committed.lock().contains(*path);
        for some in Vec::from_iter(paths.iter().filter(is_open)).chunks(PATHS_AT_ONCE) {
            // A patch that is too large to take in must not stop the commit.
            let all = Tally::of(&self.run(&format!("{DIFF} --cached -U0 --"), some, b"")?.stdout);
            let mixed = some.iter().filter(|path| all.exceeds(&ours, path));
            named.extend(mixed.map(|path| format!("{}\n", escape(&path.to_string_lossy()))));
        }
        Ok(named)
    }

    /// What differs from the last commit beneath `top`, and whether that commit has it.
    fn status(&self, top: &Path) -> Result<Vec<(PathBuf, bool)>, Failure> {
        let words = "status --porcelain -z --untracked-files=all --no-renames --";
        let listing =
            self.succeed(words, Some(top).filter(|top| !top.as_os_str().is_empty()), b"")?;
        let entry = |entry: &[u8]| {
            let (code, path) = entry.split_at_checked(3)?;
            Some((
                OsStr::from_bytes(path).into(),
                !matches!(code, b"?? " | b"A  " | b"AM " | b"AD " | b" A "),
            ))
        };
        Ok(listing.split(|byte| *byte == 0).filter_map(entry).collect())
    }

    fn succeed(
        &self,
        words: &str,
        rest: impl IntoIterator<Item: AsRef<OsStr>>,
        input: &[u8],
    ) -> Result<Vec<u8>, Failure> {
        let Output { exit, stdout, stderr, omitted } = self.run(words, rest, input)?;
        let cause = exit.remark.unwrap_or_else(|| decode(stderr.trim_ascii()).into());
        match (exit.status, omitted) {
            (0, 0) => Ok(stdout),
            (0, _) => Err(Failure::new("git printed too much; name a path")),
            _ => Err(Failure::new(format!("git failed: {cause}"))),
        }
    }

    fn run(
        &self,
        words: &str,
        rest: impl IntoIterator<Item: AsRef<OsStr>>,
        input: &[u8],
    ) -> Result<Output, Failure> {
        let argv = ["git"].into_iter().chain(words.split(' ')).map(Into::into).collect();
        let mut launch = Launch::tool(&Tool { argv, ..Tool::default() });
        launch.argv.extend(rest.into_iter().map(|word| word.as_ref().to_owned()));
        // A look must not rewrite the index, which would then be a change of the run's.
        let settings = [("GIT_LITERAL_PATHSPECS", "1"), ("GIT_OPTIONAL_LOCKS", "0")];
        launch.env.extend(settings.map(|(name, value)| (name.into(), value.into())));
        let (reader, mut writer) = std::io::pipe()?;
        std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, move || writer.write_all(input))?;
            Ok(commands::output(self.0, self.1, launch, Some(reader))?)
        })
    }
}

/// Such a file was left untracked on purpose. It is told by its stand-ins, which a replay has too.
fn holds_secrets(session: &Session, path: &Path) -> bool {
    let mut start = Vec::new();
    let read = session.view.file(path).and_then(|file| file.take(1 << 20).read_to_end(&mut start));
    read.is_ok() && memchr::memmem::find(&start, septum_project::STAND_IN_MARK.as_bytes()).is_some()
}

/// The patch for a file that git does not know yet. Git would first have to add it.
fn added(session: &Session, path: &Path) -> Vec<u8> {
    let name = septum_policy::text::escape(&path.to_string_lossy()).into_owned();
    let (mut content, mut mode) = (Vec::new(), "120000");
    if let Ok(target) = session.view.target(path) {
        content.extend(target.as_os_str().as_bytes());
    } else if session
        .view
        .file(path)
        .and_then(|file| file.take(1 << 20).read_to_end(&mut content))
        .is_ok()
    {
        let is_program = session.view.stat(path).is_ok_and(|stat| stat.st_mode & 0o100 != 0);
        mode = if is_program { "100755" } else { "100644" };
    } else {
        return Vec::new();
    }
    let mut patch = format!("diff --git a/{name} b/{name}\nnew file mode {mode}\n").into_bytes();
    let lines: Vec<&[u8]> = content.split_inclusive(|byte| *byte == b'\n').collect();
    if content.contains(&0) || content.len() == 1 << 20 {
        patch.extend(format!("Binary files /dev/null and b/{name} differ\n").bytes());
    } else if !lines.is_empty() {
        patch.extend(
            format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{} @@\n", lines.len()).bytes(),
        );
        lines.iter().for_each(|line| patch.extend(b"+".iter().chain(*line)));
        if !content.ends_with(b"\n") {
            patch.extend(b"\n\\ No newline at end of file\n");
        }
    }
    patch
}
