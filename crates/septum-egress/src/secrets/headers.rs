//! Finds the credentials in a request.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

/// A name that ends in one of these, dashes aside, is for signing in and nothing else.
const SIGN_IN: [&str; 13] = [
    "authorization",
    "authentication",
    "apikey",
    "apitoken",
    "accesskey",
    "accesskeyid",
    "accesstoken",
    "authkey",
    "authtoken",
    "privatetoken",
    "jobtoken",
    "vaulttoken",
    "subscriptionkey",
];

/// A name with one of these may be for signing in, as `X-Shop-Token` is and `Idempotency-Key` is not.
const MAYBE_SIGN_IN: [&str; 6] = ["auth", "key", "token", "secret", "credential", "password"];

/// A token with one of these in its name keeps a place or guards a request, and names no account.
const NOT_SIGN_IN: &str = "page paging pagination next prev cursor continu marker sync skip delta \
    resum change consistency csrf xsrf verification captcha idempoten clienttoken request lock \
    upload trace mssession copilotsession";

/// Shorter values are words and numbers.
const SHORTEST_KEY: usize = 16;

/// A header that may carry a key.
pub struct Credential {
    pub name: HeaderName,
    /// The value, decoded if it is `Basic`.
    pub text: String,
    /// Whatever it holds is taken for a key.
    pub signs_in: bool,
    /// The scheme as the client spelled it, if it is `Basic`.
    basic: Option<String>,
}

pub fn credentials(headers: &HeaderMap) -> Vec<Credential> {
    let credential = |(name, value): (&HeaderName, &HeaderValue)| {
        let signs_in = holds_key(name.as_str(), value.as_bytes());
        if !signs_in && !MAYBE_SIGN_IN.iter().any(|word| name.as_str().contains(word)) {
            return None;
        }
        let text = String::from_utf8_lossy(value.as_bytes());
        let decoded = text.split_once(' ').and_then(|(scheme, token)| {
            let pair = BASE64_STANDARD.decode(token.trim()).ok()?;
            let pair =
                String::from_utf8(pair).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
            Some((pair?, Some(scheme.to_owned())))
        });
        let (text, basic) = decoded.unwrap_or_else(|| (text.into_owned(), None));
        Some(Credential { name: name.clone(), text, signs_in, basic })
    };
    headers.iter().filter_map(credential).collect()
}

/// The name of a parameter in `query` that holds a key which `is_ours` does not know.
pub fn query_key(query: &str, is_ours: impl Fn(&str) -> bool) -> Option<String> {
    query.split(['&', ';']).find_map(|pair| {
        let (name, value) = pair.split_once('=')?;
        let name = percent_decode_str(name).decode_utf8_lossy().to_ascii_lowercase();
        let value = percent_decode_str(value).decode_utf8_lossy();
        let key_like = value.len() >= SHORTEST_KEY
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let is_key = holds_key(&name, value.as_bytes()) || (name == "key" && key_like);
        (is_key && !value.is_empty() && !is_ours(&value)).then_some(name)
    })
}

/// By its name alone, or by a name such as `X-Shop-Token` or `X-Api-Key-V2` and a long value.
fn holds_key(name: &str, value: &[u8]) -> bool {
    let name = name.replace(['-', '_', '[', ']'], "");
    let is_token = || name.ends_with("token") && !NOT_SIGN_IN.split(' ').any(|w| name.contains(w));
    let is_variant =
        |word: &&str| name.contains(word) && !name.trim_end_matches('s').ends_with("id");
    SIGN_IN.iter().any(|word| name.ends_with(word))
        || value.len() >= SHORTEST_KEY && (is_token() || SIGN_IN.iter().any(is_variant))
}

impl Credential {
    /// Whether a server could find no other key here than those that `is_ours` knows.
    pub fn holds_only(&self, is_ours: impl Fn(&str) -> bool) -> bool {
        if self.basic.is_some() {
            // Servers take a token from either half. Beside ours goes a user's name, or a word
            // such as `x-oauth-basic`.
            let (user, password) = self.text.split_once(':').unwrap_or((&self.text, ""));
            let plain_user = user.len() < 40 || user.contains('@');
            return (is_ours(password) && (is_ours(user) || plain_user))
                || (is_ours(user) && password.len() <= 16);
        }
        // `KEY`, `Bearer KEY` or `Token token="KEY"`.
        let word = |byte: char| byte.is_ascii_alphabetic() || byte == '-';
        let after = |text: &'_ str, mark| match text.split_once(mark) {
            Some((label, rest)) if label.len() <= 16 && label.chars().all(word) => rest.to_owned(),
            _ => text.to_owned(),
        };
        is_ours(after(after(&self.text, ' ').trim_start(), '=').trim_matches('"'))
    }

    /// The header's value, encoded again.
    pub fn value(&self) -> String {
        match &self.basic {
            Some(scheme) => format!("{scheme} {}", BASE64_STANDARD.encode(&self.text)),
            None => self.text.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only_ours(value: &str) -> bool {
        let headers =
            HeaderMap::from_iter([(hyper::header::AUTHORIZATION, value.parse().unwrap())]);
        credentials(&headers)[0].holds_only(|text| text == "OURS")
    }

    #[test]
    fn a_second_key_cannot_ride_beside_ours() {
        let basic = |pair: &str| format!("Basic {}", BASE64_STANDARD.encode(pair));
        let theirs = "k".repeat(40);
        for value in ["OURS", "Bearer OURS", "token  OURS", "Token token=\"OURS\""] {
            assert!(only_ours(value), "{value}");
        }
        for pair in ["git:OURS", "OURS:", "OURS:x-oauth-basic", "OURS:OURS"] {
            assert!(only_ours(&basic(pair)), "{pair}");
        }
        for value in ["Bearer theirs", "Bearer theirs OURS", "Bearer OURS, Bearer theirs", "xOURS"]
        {
            assert!(!only_ours(value), "{value}");
        }
        for pair in ["git:theirs".into(), format!("OURS:{theirs}"), format!("{theirs}:OURS")] {
            assert!(!only_ours(&basic(&pair)), "{pair}");
        }
    }

    #[test]
    fn a_key_is_known_by_the_end_of_its_name_and_by_its_length() {
        let long = "a-foreign-key-123456789";
        let foreign = |name: &str, value: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            let in_header = credentials(&headers).iter().any(|found| found.signs_in);
            assert_eq!(query_key(&format!("{name}={value}"), |_| false).is_some(), in_header);
            in_header
        };
        for name in ["X-Figma-Token", "X-Shop-Token", "token", "X-Api-Key-V2", "AWSAccessKeyId"] {
            assert!(foreign(name, long), "{name}");
        }
        for name in "api_key_id X-Api-Key-Id pageToken continuation-token X-CSRF-Token \
            Idempotency-Key X-Idempotency-Token Sec-WebSocket-Key max_tokens"
            .split(' ')
        {
            assert!(!foreign(name, long), "{name}");
        }
        assert!(foreign("X-Api-Key", "7") && !foreign("token", "ETH"));
    }

    #[test]
    fn keys_in_a_query_are_told_from_other_parameters() {
        let found = |query| query_key(query, |text| text == "OURS");
        assert_eq!(found("a=1&access%5Ftoken=x").as_deref(), Some("access_token"));
        assert_eq!(found("key=0123456789abcdefXYZ").as_deref(), Some("key"));
        assert_eq!(found("api_key=OURS&key=name&page_token=abc"), None);
    }
}
