//! A review as a patch that `git apply` takes.
//!
//! What git cannot apply (its own files, paths outside the project, files with secrets) is shown in
//! comments. No control character of the box's comes through: such a file is shown in comments too,
//! escaped, and travels as a binary patch.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use septum_policy::text::escape_block;
use septum_project::{Git, Host};

use super::{Entry, Review, binary};
use crate::disk::{Kind, Node};
use crate::error::show;
use crate::lines::{self, Edit};

const CONTEXT: usize = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    /// Show each ignored file and each of git's, not a line for their directory.
    pub unfolded: bool,
    /// For eyes only: escape what is hidden in place, and leave binary content out.
    pub for_reading: bool,
}

/// What a line of a patch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    /// Why something is held.
    Warning,
    Comment,
    Header,
    Range,
    Context,
    Added,
    Removed,
}

type Lines = Vec<(Line, Vec<u8>)>;
/// A file's mode as git has it, and its content.
type Version<'a> = Option<(u32, &'a [u8])>;

impl Review<'_> {
    /// Calls `write` with each line, without its end.
    pub fn patch(
        &self,
        look: Look,
        write: &mut dyn FnMut(Line, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let git = self
            .batches
            .first()
            .and_then(|batch| Git::open(&Host, &batch.stage.trees()[0].real).ok()?);
        let name = |content: &[u8]| {
            git.as_ref()
                .map_or_else(|| binary::blob_id(content), |git| git.blob_id(content).to_string())
        };
        if let Some(reason) = &self.reason {
            write(Line::Warning, format!("# all held: {reason}").as_bytes())?;
        }
        for entry in
            self.entries.iter().filter(|entry| look.unfolded || entry.folded_into.is_none())
        {
            if let Some(reason) = entry.held.as_ref().filter(|_| entry.alone) {
                write(
                    Line::Warning,
                    format!("# held: {}: {reason}", show(&entry.path)).as_bytes(),
                )?;
            }
            self.section(entry, look, &name)?
                .iter()
                .try_for_each(|(kind, line)| write(*kind, line))?;
        }
        self.folds()
            .iter()
            .filter(|_| !look.unfolded)
            .try_for_each(|fold| write(Line::Comment, format!("# {fold}").as_bytes()))
    }

    pub fn write_patch(&self, look: Look, out: &mut dyn io::Write) -> io::Result<()> {
        self.patch(look, &mut |_, line| out.write_all(line).and_then(|()| out.write_all(b"\n")))
    }

    fn section(
        &self,
        entry: &Entry,
        look: Look,
        name: &dyn Fn(&[u8]) -> String,
    ) -> io::Result<Lines> {
        let note =
            |text: &str| (Line::Comment, format!("# {}: {text}", show(&entry.path)).into_bytes());
        let verb = entry.change;
        let nodes = self.nodes(entry);
        let mut section = Vec::new();
        if let [Some(old), Some(new)] = nodes
            && old.kind() == new.kind()
            && old.mode != new.mode
            && (entry.is_dir || git_mode(&old) == git_mode(&new))
        {
            section.push(note(&format!(
                "mode {:o} became {:o}",
                old.permissions(),
                new.permissions()
            )));
        } else if entry.is_dir || nodes.iter().flatten().any(|node| node.kind() == Kind::Special) {
            section.push(note(&format!(
                "{} {verb}",
                if entry.is_dir { "directory" } else { "special file" }
            )));
        }
        let contents = match self.contents(entry) {
            Ok(contents) => contents,
            Err(why) => {
                return Ok(
                    [section, vec![note(&format!("{verb}; not shown, since {why}"))]].concat()
                );
            }
        };
        let [old, new] = [0, 1]
            .map(|at| nodes[at].as_ref().and_then(git_mode).map(|mode| (mode, &*contents[at])));
        // Git has no way to say that a file became a link.
        let retyped = old.zip(new).is_some_and(|(old, new)| old.0 >> 12 != new.0 >> 12);
        let pairs = if retyped { vec![(old, None), (None, new)] } else { vec![(old, new)] };
        let batch = &self.batches[entry.batch];
        let in_git = entry.path.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        let applies = entry.path.is_relative()
            && !in_git
            && !batch.stage.is_concealed(&batch.changes()[entry.at[1]]);
        for (old, new) in pairs.into_iter().filter(|(old, new)| old != new || entry.from.is_some())
        {
            let is_binary =
                [old, new].iter().flatten().any(|(_, content)| lines::is_binary(content));
            let mut text = header(entry, old, new);
            let bare = text.clone();
            match is_binary {
                true => text.push(note(&format!(
                    "binary, {} bytes became {}",
                    content(old).len(),
                    content(new).len()
                ))),
                false => text.extend(hunks(entry, old, new)),
            }
            let is_plain = !is_binary && text.iter().all(|(_, line)| is_plain(line));
            if look.for_reading {
                section.extend(text.iter().map(|(kind, line)| (*kind, escaped(line))));
            } else if applies && is_plain {
                section.extend(text);
            } else {
                section.extend(
                    text.iter().map(|(kind, line)| (*kind, [b"# ", &*escaped(line)].concat())),
                );
                if applies {
                    section.extend(bare);
                    let id = |version: Version| match version {
                        Some((_, content)) => name(content),
                        None => "0".repeat(name(b"").len()),
                    };
                    section.push((
                        Line::Header,
                        format!("index {}..{}", id(old), id(new)).into_bytes(),
                    ));
                    section.push((Line::Header, b"GIT binary patch".to_vec()));
                    section.extend(
                        binary::literal(content(new))?
                            .into_iter()
                            .map(|line| (Line::Context, line)),
                    );
                }
            }
        }
        Ok(section)
    }
}

fn content(version: Version<'_>) -> &[u8] {
    version.map_or(b"", |(_, content)| content)
}

fn git_mode(node: &Node) -> Option<u32> {
    match node.kind() {
        Kind::File if node.mode & 0o100 == 0 => Some(0o100644),
        Kind::File => Some(0o100755),
        Kind::Link => Some(0o120000),
        _ => None,
    }
}

fn header(entry: &Entry, old: Version, new: Version) -> Lines {
    let from = entry.from.as_ref().unwrap_or(&entry.path);
    let mut lines =
        vec![format!("diff --git {} {}", quoted("a/", from), quoted("b/", &entry.path))];
    match (old, new) {
        (None, Some((mode, _))) => lines.push(format!("new file mode {mode:o}")),
        (Some((mode, _)), None) => lines.push(format!("deleted file mode {mode:o}")),
        (Some((old, _)), Some((new, _))) if old != new => {
            lines.extend([format!("old mode {old:o}"), format!("new mode {new:o}")])
        }
        _ => {}
    }
    if entry.from.is_some() {
        lines.push("similarity index 100%".into());
        lines.extend([
            format!("rename from {}", quoted("", from)),
            format!("rename to {}", quoted("", &entry.path)),
        ]);
    }
    lines.into_iter().map(|line| (Line::Header, line.into_bytes())).collect()
}

fn hunks(entry: &Entry, old: Version, new: Version) -> Lines {
    let (edits, mut out) = (lines::edits(content(old), content(new)), Vec::new());
    for (mark, prefix, version) in
        [("---", "a/", old), ("+++", "b/", new)].into_iter().filter(|_| !edits.is_empty())
    {
        let name = version.map_or("/dev/null".into(), |_| quoted(prefix, &entry.path));
        out.push((Line::Header, format!("{mark} {name}").into_bytes()));
    }
    let (old, new) = (lines::split(content(old)), lines::split(content(new)));
    let push = |out: &mut Lines, kind, mark: &[u8], lines: &[&[u8]]| {
        for line in lines {
            out.push((kind, [mark, line.strip_suffix(b"\n").unwrap_or(line)].concat()));
            out.extend(
                (!line.ends_with(b"\n"))
                    .then(|| (Line::Comment, b"\\ No newline at end of file".to_vec())),
            );
        }
    };
    for group in edits.chunk_by(|a: &Edit, b: &Edit| b.0.start - a.0.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) = (first.0.start.min(CONTEXT), (old.len() - last.0.end).min(CONTEXT));
        let span = |start: usize, end: usize| {
            let length = end + trail - (start - lead);
            format!("{},{length}", start - lead + usize::from(length > 0))
        };
        let range = format!(
            "@@ -{} +{} @@",
            span(first.0.start, last.0.end),
            span(first.1.start, last.1.end)
        );
        out.push((Line::Range, range.into_bytes()));
        let mut done = first.0.start - lead;
        for (removed, added) in group {
            push(&mut out, Line::Context, b" ", &old[done..removed.start]);
            push(&mut out, Line::Removed, b"-", &old[removed.clone()]);
            push(&mut out, Line::Added, b"+", &new[added.clone()]);
            done = removed.end;
        }
        push(&mut out, Line::Context, b" ", &old[done..done + trail]);
    }
    out
}

/// A carriage return at a line's end and a byte-order mark at its start hide nothing.
fn is_plain(line: &[u8]) -> bool {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let line =
        line.get(1..).and_then(|rest| rest.strip_prefix("\u{feff}".as_bytes())).unwrap_or(line);
    str::from_utf8(line).is_ok_and(|text| escape_block(text) == text)
}

fn escaped(line: &[u8]) -> Vec<u8> {
    let chunk = |chunk: std::str::Utf8Chunk| {
        format!("{}{}", escape_block(chunk.valid()), chunk.invalid().escape_ascii())
    };
    if is_plain(line) {
        line.to_vec()
    } else {
        line.utf8_chunks().map(chunk).collect::<String>().into_bytes()
    }
}

/// A path as git writes it in a patch.
fn quoted(prefix: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let prefix = if path.is_absolute() { prefix.trim_end_matches('/') } else { prefix };
    let is_usual = |text: &&str| {
        !text.contains([' ', '"', '\\']) && septum_policy::text::escape(text) == *text
    };
    if let Some(text) = path.to_str().filter(is_usual) {
        return format!("{prefix}{text}");
    }
    let quote = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", *byte as char),
        b' '..=b'~' => (*byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}{}\"", bytes.iter().map(quote).collect::<String>())
}
