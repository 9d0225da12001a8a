//! Turns at one broker, so that hundreds of vhosts do not open all their connections at once.
//!
//! A vhost that hangs must not hold up the others. So a turn ends after a while even if its work has not, and that
//! vhost then queues apart, with the other slow ones, until it answers promptly again.

use std::{
    pin::pin,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::shared::Shared;

const REQUESTS_AT_ONCE: usize = 32;
const TURN: Duration = Duration::from_secs(2);

static QUEUES: LazyLock<Shared<Url, Queues>> = LazyLock::new(Shared::default);

struct Queues {
    prompt: Semaphore,
    slow: Semaphore,
}

/// One vhost's access to the queues of its broker.
pub(super) struct Turns {
    queues: Arc<Queues>,
    is_slow: AtomicBool,
}

impl Turns {
    pub fn at(broker: &Url) -> Self {
        let new =
            || Arc::new(Queues { prompt: Semaphore::new(REQUESTS_AT_ONCE), slow: Semaphore::new(REQUESTS_AT_ONCE) });
        Self { queues: QUEUES.get_or(broker.clone(), |_| true, new), is_slow: AtomicBool::new(false) }
    }

    /// Runs `work`, which has up to `requests` under way at a time, once there is room for them.
    pub async fn take<T>(&self, requests: u32, work: impl Future<Output = T>) -> T {
        let queue = if self.is_slow.load(Relaxed) { &self.queues.slow } else { &self.queues.prompt };
        let turn = queue.acquire_many(requests).await;
        let mut work = pin!(work);
        let in_time = timeout(TURN, &mut work).await;
        drop(turn);
        self.is_slow.store(in_time.is_err(), Relaxed);
        match in_time {
            Ok(done) => done,
            Err(_) => work.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// The second at which each read begins, if all are asked for now. Two fit at a time.
    async fn starts(reads: &[(&Turns, u64)]) -> Vec<u64> {
        let asked = Instant::now();
        let read = async |seconds| {
            let began = asked.elapsed().as_secs();
            sleep(Duration::from_secs(seconds)).await;
            began
        };
        join_all(reads.iter().map(|(vhost, seconds)| vhost.take(REQUESTS_AT_ONCE as u32 / 2, read(*seconds)))).await
    }

    fn vhosts<const N: usize>(broker: &str) -> [Turns; N] {
        [(); N].map(|()| Turns::at(&format!("http://{broker}").parse().unwrap()))
    }

    #[tokio::test(start_paused = true)]
    async fn vhosts_take_turns_at_their_own_broker_only() {
        let ([a, b, c], [elsewhere]) = (vhosts("busy"), vhosts("quiet"));
        assert_eq!(starts(&[(&a, 1), (&b, 1), (&c, 1), (&elsewhere, 1)]).await, [0, 0, 1, 0]);
    }

    #[tokio::test(start_paused = true)]
    async fn vhosts_that_hang_cost_the_others_one_turn_and_then_nothing() {
        let [a, b, healthy] = vhosts("hanging");
        let reads = [(&a, 25), (&b, 25), (&healthy, 1)];
        assert_eq!(starts(&reads).await, [0, 0, TURN.as_secs()]);
        assert_eq!(starts(&reads).await, [0, 0, 0]);

        starts(&[(&a, 1), (&b, 1)]).await;
        assert_eq!(starts(&[(&a, 1), (&b, 1), (&healthy, 1)]).await, [0, 0, 1], "they have recovered");
    }
}
