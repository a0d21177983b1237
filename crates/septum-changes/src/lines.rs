//! Comparing and merging text by lines.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

/// Lines of the old text, and the lines of the new one that replace them.
pub(crate) type Edit = (Range<usize>, Range<usize>);

/// Each line with its end.
pub(crate) fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

pub(crate) fn is_binary(content: &[u8]) -> bool {
    content.contains(&0)
}

pub(crate) fn edits(old: &[u8], new: &[u8]) -> Vec<Edit> {
    let mut input = InternedInput::default();
    input.update_before(split(old).into_iter());
    input.update_after(split(new).into_iter());
    let mut diff = Diff::compute(Algorithm::Histogram, &input);
    diff.postprocess_lines(&input);
    let wide = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| (wide(hunk.before), wide(hunk.after))).collect()
}

/// How many lines were added, and how many removed.
pub(crate) fn tally(old: &[u8], new: &[u8]) -> (u64, u64) {
    let add =
        |(added, removed), (old, new): Edit| (added + new.len() as u64, removed + old.len() as u64);
    edits(old, new).into_iter().fold((0, 0), add)
}

/// Both edits of `base` in one text or, as the error, that text with conflict markers.
pub(crate) fn merge(base: &[u8], host: &[u8], run: &[u8]) -> Result<Vec<u8>, Vec<u8>> {
    diffy::merge_bytes(base, host, run)
}

/// Without a base nobody can tell who changed what, so every difference gets markers.
pub(crate) fn side_by_side(host: &[u8], run: &[u8]) -> Vec<u8> {
    let (ours, theirs) = (split(host), split(run));
    let (mut text, mut done) = (Vec::new(), 0);
    for (old, new) in edits(host, run) {
        text.extend(ours[done..old.start].concat());
        done = old.end;
        for (marker, lines) in [("<<<<<<< ours\n", &ours[old]), ("=======\n", &theirs[new])] {
            text.extend([marker.as_bytes(), &lines.concat()].concat());
            text.extend((text.last() != Some(&b'\n')).then_some(b'\n'));
        }
        text.extend(b">>>>>>> theirs\n");
    }
    [text, ours[done..].concat()].concat()
}
