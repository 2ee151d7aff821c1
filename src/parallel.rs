//! Blocking work on several threads.

use std::{num::NonZero, panic::resume_unwind, sync::Mutex, thread};

/// What `work` gives for each item, in order. It uses up to all cores, and starts a thread only for
/// each `items_per_thread`, so that a little cheap work starts none.
pub fn map<I, R>(items: I, items_per_thread: usize, work: impl Fn(I::Item) -> R + Sync) -> Vec<R>
where
    I: IntoIterator<IntoIter: ExactSizeIterator + Send>,
    R: Send,
{
    let items = items.into_iter();
    let threads = match items.len() / items_per_thread.max(1) {
        0 | 1 => return items.map(work).collect(),
        wanted => wanted.min(thread::available_parallelism().map_or(1, NonZero::get)),
    };
    let mut results: Vec<_> = (0..items.len()).map(|_| None).collect();
    let queue = Mutex::new(items.zip(&mut results));
    let drain = || {
        while let Some((item, result)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            *result = Some(work(item));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(drain);
        }
        drain();
    });
    results.into_iter().flatten().collect()
}

/// Does two things at once, such as two waits for a child.
pub fn both<A: Send, B, E: Send>(
    one: impl FnOnce() -> Result<A, E> + Send,
    other: impl FnOnce() -> Result<B, E>,
) -> Result<(A, B), E> {
    thread::scope(|scope| {
        let (one, other) = (scope.spawn(one), other());
        Ok((one.join().unwrap_or_else(|panic| resume_unwind(panic))?, other?))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_the_order_of_their_items() {
        for count in [0, 1, 1000] {
            let doubled: Vec<_> = (0..count).map(|n| n * 2).collect();
            assert_eq!(super::map(0..count, 1, |n| n * 2), doubled);
        }
    }
}
