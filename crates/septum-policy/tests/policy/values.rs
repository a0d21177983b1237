use std::time::Duration;

use septum_policy::{Cpus, PathPattern, PathSet, Scope, Size, Span, text};

#[test]
fn sizes_and_times() {
    for (text, bytes) in
        [("2GiB", 2 << 30), ("512 mib", 512 << 20), ("1.5GB", 1_500_000_000), ("70001", 70_001)]
    {
        let size: Size = text.parse().unwrap();
        assert_eq!((size.0, size.to_string().parse()), (bytes, Ok(size)));
    }
    for odd in ["512", "0GiB", "-1GiB", "1,5GiB", "lots", "", "99999999PiB"] {
        assert!(odd.parse::<Size>().is_err(), "{odd}");
    }
    for (text, millis) in
        [("90", 90_000), ("0.5", 500), ("1h30m", 5_400_000), ("250ms", 250), ("1.5h", 5_400_000)]
    {
        assert_eq!(text.parse(), Ok(Span(Duration::from_millis(millis))));
    }
    for odd in ["0", "-1", "5M", "soon", "inf", "nan", "999years"] {
        assert!(odd.parse::<Span>().is_err(), "{odd}");
    }
    for odd in ["0", "nan", "inf", "-2"] {
        assert!(odd.parse::<Cpus>().is_err(), "{odd}");
    }
}

fn patterns<T: FromIterator<PathPattern>>(texts: &[&str]) -> T {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

#[test]
fn a_path_set_reads_like_gitignore() {
    let set: PathSet =
        patterns(&["secrets/**", "*.{pem,key}", "./top", "tmp/", "a/**/z", "app/[id]/x"]);
    for path in [
        "secrets",
        "secrets/a/.b",
        "d/.k.pem",
        "k.key/x",
        "top/x",
        "d/tmp/x",
        "a/z",
        "a/b/c/z/1",
        "app/[id]/x",
    ] {
        assert!(set.contains(path), "{path}");
    }
    for path in ["secrets2/a", "d/secrets/a", "k.pemx", "d/top", "a/zz"] {
        assert!(!set.contains(path), "{path}");
    }
}

#[test]
fn a_scope_starts_at_the_root() {
    let scope: Scope = patterns(&["src/**", "README.md", "*.toml"]);
    assert!(["src/a/b.rs", "README.md", "a.toml"].iter().all(|path| scope.contains(path)));
    assert!(
        !["src2/a", "docs/README.md", "d/a.toml", "/src/a"].iter().any(|path| scope.contains(path))
    );
    assert!(!patterns::<Scope>(&[]).contains("a"));
    let both = scope.and(patterns(&["src/a/**", "docs"]));
    assert!(both.contains("src/a/b") && !both.contains("src/b") && !both.contains("docs/a"));
}

#[test]
fn patterns_that_would_silently_miss_are_refused() {
    for odd in ["", "/etc/x", "~/x", "../x", "!x", "src\\lib", "a[b", "{a,b", " a"] {
        assert!(odd.parse::<PathPattern>().is_err(), "{odd}");
    }
}

#[test]
fn a_literal_pattern_survives_being_stored() {
    for name in ["a*[b]{c}!.rego", "a\\b", "end ", "tab\there"] {
        let stored: PathPattern = PathPattern::literal(name).to_string().parse().unwrap();
        assert!(stored.covers(name) && !stored.covers("axb.rego"), "{name}");
    }
}

#[test]
fn hidden_characters_become_visible() {
    assert_eq!(
        text::escape("a\x1b[2J\n\u{202e}\u{e0041}\u{9b}é"),
        r"a\u{1b}[2J\n\u{202e}\u{e0041}\u{9b}é"
    );
    assert_eq!(text::escape_block("a\n\tb\r"), "a\n\tb\\r");
    assert_eq!(text::shorten("aéb", 2), "a…");
}
