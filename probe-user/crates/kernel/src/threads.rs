//! Parallel work under a lock, such as that of a `OnceLock`.
//!
//! Rayon is not safe there: it hands a waiting thread other tasks, and one may want the same lock.

use std::{panic, thread};

/// Returns the result of `work` for each of `items`. Each but the first gets a thread of its own.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let work = &work;
        let start = |item| {
            thread::Builder::new()
                .spawn_scoped(scope, move || work(item))
                .ok()
        };
        let others = Vec::from_iter(items.iter().skip(1).map(start));
        let threads = [None].into_iter().chain(others);
        let finish = |(item, thread): (_, Option<thread::ScopedJoinHandle<'_, R>>)| match thread {
            Some(thread) => thread
                .join()
                .unwrap_or_else(|error| panic::resume_unwind(error)),
            None => work(item),
        };
        items.iter().zip(threads).map(finish).collect()
    })
}
