//! Pairs deleted files with added ones that have the same content.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::Read;

use crate::batch::Batch;
use crate::change::{Change, Side};
use crate::disk::Kind;

/// Only this much of a file is hashed. Candidates are then compared in full.
const HASHED: u64 = 1 << 20;

/// For the position of each added file that is a renamed one, the position of the deletion.
pub(crate) fn find(batch: &Batch, wanted: impl Fn(&Change) -> bool) -> HashMap<usize, usize> {
    let only_on = |side: Side| {
        let wanted = &wanted;
        batch.changes().iter().enumerate().filter_map(move |(at, change)| {
            let node =
                change.leaf(side).filter(|node| node.kind() == Kind::File && node.size > 0)?;
            let alone = change.leaf(side.other()).is_none() && !batch.stage.is_concealed(change);
            (alone && change.matters() && wanted(change)).then_some((at, change, node))
        })
    };
    let hasher = RandomState::new();
    let digest = |change: &Change, side| {
        let mut bytes = Vec::new();
        let file = batch.home_of(change, side).ok()?.file(&change.path).ok()?;
        file.take(HASHED).read_to_end(&mut bytes).ok()?;
        Some((change.tree, change.leaf(side)?.size, hasher.hash_one(bytes)))
    };
    let sizes = |side| only_on(side).map(|(.., node)| node.size).collect::<HashSet<_>>();
    let (deleted_sizes, added_sizes) = (sizes(Side::Before), sizes(Side::After));
    let mut deleted: HashMap<_, Vec<usize>> = HashMap::new();
    for (at, change, _) in
        only_on(Side::Before).rev().filter(|(.., n)| added_sizes.contains(&n.size))
    {
        if let Some(digest) = digest(change, Side::Before) {
            deleted.entry(digest).or_default().push(at);
        }
    }
    let pair = |(at, new, node): (usize, &Change, crate::disk::Node)| {
        let from = deleted.get_mut(&digest(new, Side::After)?)?.pop()?;
        let old = &batch.changes()[from];
        let source = (&**batch.home_of(old, Side::Before).ok()?, &old.path);
        let same = node.size <= HASHED
            || batch.home_of(new, Side::After).ok()?.same_content(&new.path, &node, source).ok()?;
        (same && old.state == new.state).then_some((at, from))
    };
    only_on(Side::After)
        .filter(|(.., node)| deleted_sizes.contains(&node.size))
        .filter_map(pair)
        .collect()
}
