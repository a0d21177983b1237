//! Keeps `docs/threat-model.md` tied to the tests that it names.

use std::path::Path;

#[test]
fn each_promise_names_tests_that_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let page = std::fs::read_to_string(root.join("docs/threat-model.md")).unwrap();
    let promises = page.split("\n## ").find(|part| part.starts_with("What is promised")).unwrap();
    let is_promise = |line: &&str| line.starts_with("| ") && !line.starts_with("| promise |");
    let rows: Vec<_> = promises.lines().filter(is_promise).collect();
    assert!(!rows.is_empty());

    let exists = |name: &str| {
        let Some((file, test)) = name.split_once("::") else { return false };
        let directory = if file.starts_with("septum-") { "crates" } else { "crates/septum/tests" };
        let source = std::fs::read_to_string(root.join(directory).join(file).with_extension("rs"));
        // The attributes stand between the blank line above a function and its name.
        source.is_ok_and(|source| {
            let above = source.split_once(&format!("fn {test}(")).unwrap_or_default().0;
            let attributes = above.rsplit("\n\n").next().unwrap_or_default();
            attributes.contains("test]") && !attributes.contains("#[ignore")
        })
    };
    let mut missing = Vec::new();
    for row in rows {
        let tests = row.trim_end_matches('|').rsplit('|').next().unwrap();
        let names: Vec<_> = tests.split('`').skip(1).step_by(2).collect();
        assert!(!names.is_empty(), "no test holds {row}");
        missing.extend(names.into_iter().filter(|name| !exists(name)));
    }
    assert_eq!(missing, [""; 0]);
}
