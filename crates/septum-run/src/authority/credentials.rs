//! Where credentials stand in text.
//!
//! Text may be a line of shell. What is hidden in it is one word without the shell's syntax, so
//! that no command can hide behind a secret-looking name.

pub const HIDDEN: &str = "[secret]";

/// Hiding shorter values would garble ordinary text.
pub const MIN_LENGTH: usize = 6;

/// A URL's user name of this length is a token.
const TOKEN_LENGTH: usize = 16;

const OPERATORS: &[u8] = b";&|<>()`";

/// `NAME=value`, `--name value` and `Name: [Bearer ]value` where the name suggests a secret, and
/// the user info of a URL, which may have any character unless the text could be `in_shell`.
pub fn hide_credentials(text: &str, in_shell: bool) -> Option<String> {
    let (mut kept, mut from) = (String::new(), 0);
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    for (at, separator) in text.match_indices(['=', ':', ' ']) {
        let Some(before) = text.get(from..at) else { continue };
        let (name, after) = (&before[before.trim_end_matches(is_name).len()..], &text[at + 1..]);
        let (value, length) = match separator {
            ":" if let Some(rest) = after.strip_prefix("//") => {
                let info = user_info(rest, in_shell).unwrap_or_default();
                (rest, if info.len() >= MIN_LENGTH || info.contains(':') { info.len() } else { 0 })
            }
            " " if !name.starts_with("--") || after.starts_with('-') => continue,
            _ if !sounds_secret(name) => continue,
            // After `NAME= ` comes a command.
            "=" => value_in(after),
            _ => value_in(after.trim_start_matches(' ')),
        };
        if length > 0 {
            let start = text.len() - value.len();
            kept.extend([&text[from..start], HIDDEN]);
            from = start + length;
        }
    }
    (from > 0).then(|| kept + &text[from..])
}

/// The password or lone token of a URL, unless it is a placeholder such as `postgres`, which would
/// then be hidden wherever it occurs.
pub fn url_password(url: &str) -> Option<&str> {
    let info = user_info(url.split_once("://")?.1, false)?;
    let password = match info.split_once(':') {
        Some((_, password)) => password,
        None => Some(info).filter(|token| token.len() >= TOKEN_LENGTH)?,
    };
    let common = ["password", "secret", "example"].contains(&password);
    (!common && url.matches(password).count() == 1).then_some(password)
}

/// Whether the next argument is a secret: `--password`, `Authorization:`.
pub fn announces_secret(arg: &str) -> bool {
    match arg.strip_suffix(':') {
        Some(name) => sounds_secret(name),
        None => arg.starts_with("--") && sounds_secret(arg) && !arg.contains(['=', ' ']),
    }
}

pub fn is_scheme(word: &str) -> bool {
    ["bearer", "basic", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

/// Several words, and an operator among them.
pub fn looks_like_shell(text: &str) -> bool {
    (text.contains(char::is_whitespace) || text.contains("$IFS") || text.contains("${"))
        && text.bytes().any(|byte| byte == b'\n' || OPERATORS.contains(&byte))
}

/// Up to the first space, quote, operator or expansion that could split the word.
pub fn word_length(text: &str) -> usize {
    let (bytes, mut escaped) = (text.as_bytes(), false);
    let ends = |at: &usize| {
        let byte = bytes[*at];
        let splits = || [&b"${"[..], b"$(", b"$IFS"].iter().any(|it| bytes[*at..].starts_with(it));
        let active =
            OPERATORS.contains(&byte) || b"'\"".contains(&byte) || byte == b'$' && splits();
        let ends = byte.is_ascii_whitespace() || active && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    };
    (0..bytes.len()).find(ends).unwrap_or(bytes.len())
}

pub fn sounds_secret(name: &str) -> bool {
    const ENDINGS: [&str; 13] = [
        "token",
        "secret",
        "password",
        "passwd",
        "_pass",
        "_pwd",
        "passphrase",
        "key",
        "credentials",
        "auth",
        "authorization",
        "cookie",
        "signature",
    ];
    let ends_with = |ending: &str| {
        let start = name.len().checked_sub(ending.len());
        start.is_some_and(|start| name.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    ENDINGS.into_iter().any(ends_with)
}

/// Where the value starts after its quote and scheme, and how much of it to hide.
fn value_in(text: &str) -> (&str, usize) {
    let text = text.strip_prefix(['"', '\'']).unwrap_or(text);
    let scheme = text.get(..text.floor_char_boundary(7)).and_then(|start| start.split_once(' '));
    let text = scheme.filter(|(it, _)| is_scheme(it)).map_or(text, |(it, _)| &text[it.len() + 1..]);
    let word = &text[..word_length(text)];
    let is_variable = (word.strip_prefix('$'))
        .is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_'));
    (text, if word.len() < MIN_LENGTH || is_variable { 0 } else { word.len() })
}

/// What precedes the host in `rest`, which follows a `://`.
fn user_info(rest: &str, in_shell: bool) -> Option<&str> {
    // Bounded, since an argument may hold any number of URLs.
    let rest = &rest[..rest.floor_char_boundary(4096)];
    let url =
        if in_shell { &rest[..word_length(rest)] } else { rest.split([' ', '\t', '"']).next()? };
    let authority = url.split(['/', '?', '#', '\\']).next()?;
    // Where no port follows the colon, a password has one of those characters unencoded.
    let is_cut = !authority.starts_with('[')
        && authority.split_once(':').is_some_and(|(_, it)| it.bytes().any(|b| !b.is_ascii_digit()));
    Some(&url[..authority.rfind('@').or_else(|| url.find('@').filter(|_| is_cut))?])
}
