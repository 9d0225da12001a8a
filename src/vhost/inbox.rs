//! The jobs that have not yet had a snapshot.

use std::time::Duration;

use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::{Occasion, job::Job};

/// The jobs of one resync, or of one `kubectl apply`, arrive within this of each other.
const GAP: Duration = Duration::from_millis(40);
const MAX_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Inbox {
    /// Boxed, as the channel sets aside room for 32 in every worker.
    channel: mpsc::UnboundedReceiver<Box<Job>>,
    waiting: Vec<Job>,
}

impl Inbox {
    pub fn new(channel: mpsc::UnboundedReceiver<Box<Job>>) -> Self {
        Self { channel, waiting: Vec::new() }
    }

    /// Waits for a job, and for those that follow close behind it. False once no more can come.
    pub async fn gather(&mut self) -> bool {
        if self.waiting.is_empty() {
            let Some(job) = self.channel.recv().await else { return false };
            self.waiting.push(*job);
        }
        let limit = Instant::now() + MAX_WAIT;
        while let Ok(Some(job)) = timeout_at(limit.min(Instant::now() + GAP), self.channel.recv()).await {
            self.waiting.push(*job);
        }
        true
    }

    pub fn has(&mut self, wanted: impl Fn(Occasion) -> bool) -> bool {
        self.receive();
        self.waiting.iter().any(|job| wanted(job.request.occasion))
    }

    pub fn take(&mut self) -> Vec<Job> {
        self.receive();
        std::mem::take(&mut self.waiting)
    }

    fn receive(&mut self) {
        while let Ok(job) = self.channel.try_recv() {
            self.waiting.push(*job);
        }
    }
}
