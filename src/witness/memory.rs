//! Room for large bodies, so that the witness's memory is bounded however many are in flight.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The bytes that the bodies of one kind share.
const POOL: usize = 16 << 20;

/// What a body may hold without asking. The limit on connections bounds the sum of these.
const FREE: usize = 16 << 10;

/// Requests and replies are kept apart: under a cap, a request waits for a reply to end, and that
/// reply must not be waiting for the request's room.
#[derive(Default)]
pub(super) struct Memory {
    /// Requests, from their first byte until they have been sent on.
    pub requests: Arc<Budget>,
    /// Replies that are held, and the work of parsing a large request.
    pub reading: Arc<Budget>,
}

/// A pool, and leave for one body at a time to exceed it. That one never waits for more, so bodies
/// that each hold a part of the pool cannot wait on each other for ever.
pub(super) struct Budget {
    pool: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { pool: Semaphore::new(POOL).into(), overdraft: Semaphore::new(1).into() }
    }
}

/// One body's room, which is given back when this is dropped.
pub(super) struct Room {
    budget: Arc<Budget>,
    pooled: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Room {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), pooled: None, overdraft: None }
    }

    /// Waits until `bytes` may be held. Nothing is lost if it is cancelled.
    pub async fn fit(&mut self, bytes: usize) {
        if bytes <= FREE {
            (self.pooled, self.overdraft) = (None, None);
            return;
        }
        let missing = bytes.saturating_sub(self.pooled.as_ref().map_or(0, |it| it.num_permits()));
        if missing == 0 || self.overdraft.is_some() {
            return;
        }
        let from_pool = self.budget.pool.clone().acquire_many_owned(missing as u32);
        tokio::select! {
            biased;
            Ok(more) = from_pool, if bytes <= POOL => match &mut self.pooled {
                Some(pooled) => pooled.merge(more),
                None => self.pooled = Some(more),
            },
            turn = self.budget.overdraft.clone().acquire_owned() => {
                (self.pooled, self.overdraft) = (None, turn.ok());
            }
        }
    }
}
