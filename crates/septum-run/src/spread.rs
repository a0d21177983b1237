//! Work on many files, shared among the processors while the files are still being listed.

use std::sync::mpsc::{self, TrySendError};
use std::thread;

use parking_lot::Mutex;

/// With this many batches waiting, the thread that lists does the next one itself.
const QUEUED: usize = 8;

/// `feed` passes each item to its argument, and says with it whether it is the last of a batch.
/// Gives what `feed` returns, and the results of `work` on the batches, in their order. A single
/// unfinished batch starts no thread.
pub fn spread<T: Send, R: Send, Fed>(
    feed: impl FnOnce(&mut dyn FnMut(T, bool)) -> Fed,
    work: impl Fn(Vec<T>) -> R + Sync,
) -> (Fed, Vec<R>) {
    let (queue, queued) = mpsc::sync_channel(QUEUED);
    let (queued, results) = (Mutex::new(queued), Mutex::new(Vec::new()));
    let perform = |(number, batch): (usize, Vec<T>)| {
        let result = work(batch);
        results.lock().push((number, result));
    };
    let help = || std::iter::from_fn(|| queued.lock().recv().ok()).for_each(perform);
    let fed = thread::scope(|scope| {
        let (queue, mut batch, mut number) = (queue, Vec::new(), 0);
        let fed = feed(&mut |item, is_last| {
            batch.push(item);
            if !is_last {
                return;
            }
            number += 1;
            if number < septum_project::readers() {
                // Without it, this thread does more.
                let _ = thread::Builder::new().spawn_scoped(scope, help);
            }
            if let Err(TrySendError::Full(job)) =
                queue.try_send((number, std::mem::take(&mut batch)))
            {
                perform(job);
            }
        });
        drop(queue);
        if !batch.is_empty() {
            perform((number + 1, batch));
        }
        help();
        fed
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(number, _)| *number);
    (fed, results.into_iter().map(|(_, result)| result).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_item_is_worked_on_once_and_in_order() {
        for count in [0, 1, 7, 8, 10_000] {
            let feed = |push: &mut dyn FnMut(_, _)| (0..count).for_each(|n| push(n, n % 7 == 6));
            let ((), batches) = super::spread(feed, |batch| batch);
            assert!(batches.concat().into_iter().eq(0..count));
        }
    }
}
