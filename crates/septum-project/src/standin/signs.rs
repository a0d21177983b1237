//! What gives a credential away in any format: the name that it is given, or its shape.

use std::ops::Range;

use bstr::ByteSlice;

use super::{is_standin, names_a_secret, skip, trimmed};

/// How the keys of well-known services begin.
const ISSUED: &str = "sk- sk_live_ sk_test_ rk_live_ whsec_ ghp_ gho_ ghs_ ghu_ github_pat_ glpat- \
    xox AKIA AIza hf_ npm_ pypi- gsk_";

const ENDINGS: [&str; 7] =
    ["key-data", "key_base", "accountkey", "dsn", "mnemonic", "webhook_url", "sonar.login"];

/// After a credential's name, these say which one it is.
const QUALIFIERS: &str = "prod production dev development staging stage test qa live local old new \
    primary secondary value base64 b64";

/// After `password`, these name something else.
const ATTRIBUTES: &str = "file path length name id arn url policy env var command cmd version";

/// No literal is longer, which bounds the search for an end that never comes.
pub(super) const LONGEST: usize = 16 << 10;

/// The word at `start`, which is empty if none begins there.
pub(super) fn word_at(text: &[u8], start: usize) -> Range<usize> {
    start..skip(text, start, |byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// `word` with the words that dots join to its start, as in `db.password`.
pub(super) fn dotted(text: &[u8], word: &Range<usize>) -> Range<usize> {
    let lead = text[..word.start].iter().rev().take(100);
    let joined = lead.take_while(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
    word.start - joined.count()..word.end
}

/// Whether the name that ends with `word` is a credential's.
pub(super) fn is_telling(text: &[u8], word: &Range<usize>) -> bool {
    let name = text[dotted(text, word)].to_ascii_lowercase();
    let is_among = |list: &str, word: &[u8]| list.split(' ').any(|it| it.as_bytes() == word);
    let qualified = name.rfind_byteset("._-").is_some_and(|at| {
        let (rest, last) = (&name[..at], &name[at + 1..]);
        (is_among(QUALIFIERS, last) || last.iter().all(u8::is_ascii_digit))
            && names_a_secret(rest)
            && !is_vague(rest)
            || name.contains_str("_password_") && !is_among(ATTRIBUTES, last)
    });
    qualified || names_a_secret(&name) || ENDINGS.iter().any(|it| name.ends_with_str(it))
}

/// Whether `name` is that of several credentials, as `api_keys` is.
pub(super) fn is_plural(name: &[u8]) -> bool {
    matches!(name, [one @ .., b's' | b'S'] if names_a_secret(one) && !is_vague(one))
}

/// `key` and `sortKey` mostly name a field, `auth` a method and `pat` a pattern.
pub(super) fn is_vague(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    matches!(name.rsplit_str(".").next(), Some(b"auth" | b"pat"))
        || name.ends_with(b"key")
            && !["api", "secret", "private", "access"].iter().any(|it| name.contains_str(it))
}

/// The credential that begins with `word`, if its shape shows it to be one.
pub(super) fn shaped(text: &[u8], word: &Range<usize>) -> Option<Range<usize>> {
    let name = &text[word.clone()];
    if name.ends_with(b"-----BEGIN") {
        return private_key(&text[..text.len().min(word.end + LONGEST)], word.end);
    }
    let is_random = |rest: &[u8]| {
        rest.iter().any(u8::is_ascii_digit)
            || rest.iter().all(u8::is_ascii_alphabetic) && rest.iter().any(u8::is_ascii_uppercase)
    };
    let is_issued = name.len() >= 20
        && ISSUED.split(' ').filter_map(|start| name.strip_prefix(start.as_bytes())).any(is_random);
    (is_issued || is_standin(name)).then(|| word.clone())
}

/// As [`shaped`], where there are names of branches and directories, such as `sk-12-fix-the-login`.
pub(super) fn shaped_among_names(text: &[u8], word: &Range<usize>) -> Option<Range<usize>> {
    shaped(text, word).filter(|found| {
        let parts = || text[found.clone()].split(|byte| b"_-".contains(byte));
        let is_phrase = parts().count() >= 4 && parts().all(|part| part.len() < 16);
        found != word || !is_phrase
    })
}

/// The body of the PEM block whose label starts at `start`.
fn private_key(text: &[u8], start: usize) -> Option<Range<usize>> {
    const LABEL: &str = "PRIVATE KEY-----";
    let label = &text[start..text.len().min(start + 40)];
    let body = skip(text, start + label.find(LABEL)? + LABEL.len(), |it| it.is_ascii_whitespace());
    let end = text[body..].find("-----END ")?;
    Some(trimmed(text, body..body + end)).filter(|body| !body.is_empty())
}
