//! Git's settings files. The grammar is git's own: a file that the two read differently could hide a key.

use std::iter::Peekable;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::error::Result;
use crate::files::{Files, as_path};

/// The most memory for the keys of one file. Each has a copy of its section's name, however long.
const MAX_KEYS: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    /// In lower case, as is `name`.
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub name: String,
    /// A key without a value reads as `true`.
    pub value: Vec<u8>,
}

impl Entry {
    /// Whether this is `section.name`, without a subsection.
    pub fn is(&self, key: &str) -> bool {
        self.subsection.is_none() && key.split_once('.') == Some((&self.section, &self.name))
    }

    pub fn is_include(&self) -> bool {
        matches!(&*self.section, "include" | "includeif") && self.name == "path"
    }

    pub fn is_true(&self) -> bool {
        matches!(&*self.value.to_ascii_lowercase(), b"true" | b"yes" | b"on" | b"1")
    }

    /// The value as a path: `~/` is the home, and a relative one starts at `base`.
    pub fn path(&self, base: &Path, home: &Path) -> PathBuf {
        let path = as_path(&self.value);
        path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest))
    }

    /// The key as `git config` takes it.
    pub fn key(&self) -> String {
        match &self.subsection {
            Some(subsection) => format!("{}.{}.{}", self.section, subsection.as_bstr(), self.name),
            None => format!("{}.{}", self.section, self.name),
        }
    }

    /// The section's header and the entry's line, as git would read them back.
    pub fn render(&self) -> (Vec<u8>, Vec<u8>) {
        let quoted = |text: &[u8]| {
            let text = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
            [b" \"", &*text, b"\""].concat()
        };
        let subsection = self.subsection.as_deref().map(quoted).unwrap_or_default();
        let header = [b"[", self.section.as_bytes(), &subsection, b"]\n"].concat();
        (header, [b"\t", self.name.as_bytes(), b" =", &quoted(&self.value), b"\n"].concat())
    }
}

/// The entries of a file, as far as it is valid: git acts on those before an error too.
pub(crate) fn read(files: &dyn Files, path: &Path) -> Result<Vec<Entry>> {
    Ok(files.read(path)?.map(|text| parse(&text).unwrap_or_else(|valid| valid)).unwrap_or_default())
}

pub(crate) fn last<'a>(entries: &'a [Entry], key: &str) -> Option<&'a [u8]> {
    entries.iter().rfind(|entry| entry.is(key)).map(|entry| &*entry.value)
}

/// All entries or, as the error, those before the first mistake.
pub(crate) fn parse(text: &[u8]) -> Result<Vec<Entry>, Vec<Entry>> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).replace("\r\n", "\n");
    // Git cuts names and values short at a NUL.
    let valid = text.find_byte(0).unwrap_or(text.len());
    let mut entries = Vec::new();
    match parse_into(&mut text[..valid].iter().copied().peekable(), &mut entries) {
        Some(()) if valid == text.len() => Ok(entries),
        _ => Err(entries),
    }
}

type Input<'a> = Peekable<std::iter::Copied<std::slice::Iter<'a, u8>>>;

fn parse_into(input: &mut Input, entries: &mut Vec<Entry>) -> Option<()> {
    let (mut section, mut subsection) = (String::new(), None);
    let mut room = MAX_KEYS;
    while let Some(byte) = input.next() {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'#' | b';' => while input.next().is_some_and(|byte| byte != b'\n') {},
            b'[' => (section, subsection) = header(input)?,
            _ if byte.is_ascii_alphabetic() => {
                let name =
                    format!("{}{}", char::from(byte.to_ascii_lowercase()), word(input, b"-"));
                while input.next_if(|byte| b" \t".contains(byte)).is_some() {}
                let value = match input.next() {
                    None | Some(b'\n') => b"true".to_vec(),
                    Some(b'=') => value(input)?,
                    Some(_) => return None,
                };
                let names = section.len() + subsection.as_ref().map_or(0, Vec::len);
                room = room.checked_sub(size_of::<Entry>() + names)?;
                entries.push(Entry {
                    section: section.clone(),
                    subsection: subsection.clone(),
                    name,
                    value,
                });
            }
            _ => return None,
        }
    }
    Some(())
}

fn word(input: &mut Input, extra: &[u8]) -> String {
    std::iter::from_fn(|| {
        input.next_if(|byte| byte.is_ascii_alphanumeric() || extra.contains(byte))
    })
    .map(|byte| char::from(byte.to_ascii_lowercase()))
    .collect()
}

fn header(input: &mut Input) -> Option<(String, Option<Vec<u8>>)> {
    let mut full = word(input, b"-.").into_bytes();
    if input.next_if(|byte| b" \t\r".contains(byte)).is_some() {
        while input.next_if(|byte| b" \t\r".contains(byte)).is_some() {}
        input.next_if_eq(&b'"')?;
        full.push(b'.');
        loop {
            match input.next_if(|&byte| byte != b'\n')? {
                b'"' => break,
                b'\\' => full.push(input.next_if(|&byte| byte != b'\n')?),
                byte => full.push(byte),
            }
        }
    }
    input.next_if_eq(&b']')?;
    // `[a.b]` and `[a "b"]` are one section to git.
    let mut parts = full.splitn(2, |&byte| byte == b'.');
    Some((parts.next()?.to_str().ok()?.to_owned(), parts.next().map(<[u8]>::to_vec)))
}

fn value(input: &mut Input) -> Option<Vec<u8>> {
    let (mut value, mut kept, mut quoted) = (Vec::new(), 0, false);
    while let Some(byte) = input.next_if(|&byte| byte != b'\n') {
        match byte {
            b' ' | b'\t' | b'\r' if !quoted => {
                if !value.is_empty() {
                    value.push(byte);
                }
                continue;
            }
            b'#' | b';' if !quoted => {
                while input.next_if(|&byte| byte != b'\n').is_some() {}
                break;
            }
            b'"' => quoted = !quoted,
            b'\\' => match input.next().unwrap_or(b'\n') {
                b'\n' => {}
                b't' => value.push(b'\t'),
                b'b' => value.push(8),
                b'n' => value.push(b'\n'),
                byte @ (b'\\' | b'"') => value.push(byte),
                _ => return None,
            },
            byte => value.push(byte),
        }
        kept = value.len();
    }
    value.truncate(kept);
    (!quoted).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the real git makes of `text`, in the form of `--list --null`.
    fn by_git(text: &str) -> Option<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut git = std::process::Command::new("git");
        let output =
            git.args(["config", "--list", "--null", "--file"]).arg(file.path()).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn reads_what_git_reads() {
        for text in [
            "[core]\n\tbare = false\n[Remote \"Or\\\"ig\\in\"]\n\tURL = a b  # c\n",
            "\u{feff}[core]\r\n\tpager = less\r\n",
            "[user] name = a [core] x=1\n[core]fsmonitor=evil",
            "[user]\n\tname = \"a # b\" ; c \\\n\tpager = evil\n",
            "[user]\n\tname = a \\\n\tpager = part of the name\n",
            "[user]\r[core]\rpager=evil\n",
            "[user]\n# comment\r[core]pager=none\n",
            "[Branch.Main]\nremote = a\\tb\\n\\\\\n[a.b \"c.d\"]\ne=\n",
            "[a]\nb = \"open\n",
            "[a]\nb = \\q\n",
            "[a \"b\" ]\nc = d\n",
            "[a]\n1b = c\n",
            "[a]\nb_c = d\n",
        ] {
            let list = |entries: Vec<Entry>| {
                entries.iter().map(|e| format!("{}\n{}\0", e.key(), e.value.as_bstr())).collect()
            };
            assert_eq!(parse(text.as_bytes()).ok().map(list), by_git(text), "{text:?}");
        }
    }

    #[test]
    fn a_small_file_cannot_spell_gigabytes_of_keys() {
        let under = |name: &str| format!("[a \"{name}\"]\n{}", "b\n".repeat(100_000));
        assert_eq!(parse(under("x").as_bytes()).unwrap().len(), 100_000);
        assert!(parse(under(&"x".repeat(500_000)).as_bytes()).unwrap_err().len() < 40);
    }

    #[test]
    fn a_nul_is_a_mistake() {
        assert!(parse(b"[core \"x\0\"]\nbare = true\n").is_err());
    }

    #[test]
    fn rendering_is_read_back() {
        let entries = parse(b"[a \"b\\\\\\\"\"]\nc = \" d\\n\\\"#\\\\\"\n").unwrap();
        let (header, line) = entries[0].render();
        assert_eq!(parse(&[header, line].concat()).unwrap(), entries);
    }
}
