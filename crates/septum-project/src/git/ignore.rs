//! Git's ignore rules.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bstr::ByteSlice;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

use super::user::UserGit;
use super::{GitDirs, config};
use crate::error::Result;
use crate::files::{Files, as_bytes};

const EXCLUDE: &str = "info/exclude";

/// The `.gitignore` files of a tree, its repository's `info/exclude` and the user's ignore file.
pub struct Ignores<'a> {
    files: &'a dyn Files,
    root: PathBuf,
    outermost: Rc<Rules>,
    dirs: RefCell<HashMap<PathBuf, Option<Rc<Rules>>>>,
}

/// The patterns of one directory, and those that they override.
struct Rules {
    /// How many bytes of a path name the directory.
    prefix: usize,
    patterns: Vec<Pattern>,
    outer: Option<Rc<Rules>>,
}

impl<'a> Ignores<'a> {
    pub fn new(files: &'a dyn Files, root: &Path, home: &Path) -> Result<Self> {
        let user = UserGit::load(home, &|name| std::env::var_os(name));
        let mut patterns = parse(user.named_file("core.excludesfile", "ignore"));
        if let Some(git) = GitDirs::of(files, root)? {
            let settings = config::read(files, &git.common.join("config"))?;
            if let Some(own) = settings.iter().rfind(|entry| entry.is("core.excludesfile")) {
                let path = own.path(root, home);
                patterns = parse(if path.starts_with(root) { read(files, &path) } else { None });
            }
            patterns.extend(parse(read(files, &git.common.join(EXCLUDE))));
        }
        Ok(Self::beneath(patterns, files, root))
    }

    /// Without the rules that git's settings name.
    pub(crate) fn of_repository(files: &'a dyn Files, root: &Path) -> Self {
        let git = GitDirs::of(files, root).ok().flatten();
        Self::beneath(
            parse(git.and_then(|git| read(files, &git.common.join(EXCLUDE)))),
            files,
            root,
        )
    }

    /// The `.gitignore` files, which override `patterns`, are read only when asked about.
    fn beneath(patterns: Vec<Pattern>, files: &'a dyn Files, root: &Path) -> Self {
        let outermost = Rc::new(Rules { prefix: 0, patterns, outer: None });
        Self { files, root: root.to_owned(), outermost, dirs: RefCell::default() }
    }

    /// Whether the patterns cover `rel` or a directory above it. Git still tracks what is in its index.
    pub fn is_ignored(&self, rel: &Path, is_dir: bool) -> Result<bool> {
        let Some(dir) = rel.parent() else { return Ok(false) };
        Ok(self.rules(dir).is_none_or(|rules| rules.ignore(as_bytes(rel), is_dir)))
    }

    /// `None` for an ignored directory, since nothing in one can be included again.
    fn rules(&self, dir: &Path) -> Option<Rc<Rules>> {
        if let Some(known) = self.dirs.borrow().get(dir) {
            return known.clone();
        }
        let (outer, prefix) = match dir.parent() {
            Some(parent) => (
                self.rules(parent).filter(|rules| !rules.ignore(as_bytes(dir), true)),
                as_bytes(dir).len() + 1,
            ),
            None => (Some(self.outermost.clone()), 0),
        };
        let rules = outer.map(|outer| {
            match parse(read(self.files, &self.root.join(dir).join(".gitignore"))) {
                patterns if patterns.is_empty() => outer,
                patterns => Rc::new(Rules { prefix, patterns, outer: Some(outer) }),
            }
        });
        self.dirs.borrow_mut().insert(dir.to_owned(), rules.clone());
        rules
    }
}

impl Rules {
    fn ignore(&self, path: &[u8], is_dir: bool) -> bool {
        let verdict = |rules: &Rules| {
            let path = path[rules.prefix..].as_bstr();
            let name = path.rfind_byte(b'/').map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            let mut patterns = rules.patterns.iter();
            let last = patterns.rfind(|it| {
                it.matches_repo_relative_path(path, name, Some(is_dir), Case::Sensitive, mode)
            });
            last.map(|pattern| !pattern.is_negative())
        };
        std::iter::successors(Some(self), |rules| rules.outer.as_deref())
            .find_map(verdict)
            .unwrap_or(false)
    }
}

/// As in git, an unreadable file ignores nothing.
fn read(files: &dyn Files, path: &Path) -> Option<Vec<u8>> {
    files.read(path).ok().flatten()
}

fn parse(text: Option<Vec<u8>>) -> Vec<Pattern> {
    gix_ignore::parse(&text.unwrap_or_default(), false).map(|(pattern, ..)| pattern).collect()
}
