//! Keeps two resources from building on one queue in the moment before either's claim is on the broker.
//!
//! They may reach that broker by different URLs, so this goes by the cluster's name. Two brokers can have one name, so
//! a reservation by another URL counts only while writes by that URL are being answered.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    api::{Problem, Reason},
    topology::Claim,
};

/// Longer than any snapshot takes to read.
const KEPT_FOR: Duration = Duration::from_secs(60);
const MAX_SILENCE: Duration = Duration::from_secs(3);

/// Shared by the workers that log in to one vhost by one URL, so that only one of them writes at a time.
#[derive(Default)]
pub(super) struct WriteLock {
    pub mutex: tokio::sync::Mutex<()>,
    answered_at: Mutex<Option<Instant>>,
}

impl WriteLock {
    pub fn note_answer(&self) {
        *self.answered_at.lock().unwrap() = Some(Instant::now());
    }
}

#[derive(Default)]
pub(super) struct Reservations(Mutex<Vec<Arc<Entry>>>);

struct Entry {
    cluster: String,
    vhost: String,
    lock: Arc<WriteLock>,
    claim: Claim,
    began: Instant,
    ended: OnceLock<Instant>,
}

/// Ends when it is dropped.
pub(super) struct Reservation(Arc<Entry>);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.ended.get_or_init(Instant::now);
    }
}

/// Where a worker builds.
pub(super) struct Site<'a> {
    pub reservations: &'a Reservations,
    pub cluster: &'a str,
    pub vhost: &'a str,
    pub lock: &'a Arc<WriteLock>,
}

impl Site<'_> {
    /// `read_at` is when the caller's snapshot was begun. It may lack what was built since.
    pub fn reserve(&self, claim: &Claim, read_at: Instant) -> Result<Reservation, Problem> {
        let mut entries = self.reservations.0.lock().unwrap();
        entries.retain(|entry| entry.ended.get().is_none_or(|ended| ended.elapsed() < KEPT_FOR));
        let mut unseen = entries.iter().filter(|entry| entry.claim != *claim && self.may_have_missed(entry, read_at));
        if let Some(queue) = unseen.find_map(|entry| claim.names.shared_queue(&entry.claim.names)) {
            return Err(Reason::Progressing
                .because(format!("Waiting for another resource that is working on queue {queue:?}.")));
        }
        let entry = Arc::new(Entry {
            cluster: self.cluster.into(),
            vhost: self.vhost.into(),
            lock: self.lock.clone(),
            claim: claim.clone(),
            began: Instant::now(),
            ended: OnceLock::new(),
        });
        entries.push(entry.clone());
        Ok(Reservation(entry))
    }

    /// Whether a snapshot of this site may lack what the entry's holder builds.
    fn may_have_missed(&self, entry: &Entry, read_at: Instant) -> bool {
        let is_making_progress = || {
            let answered_at = entry.lock.answered_at.lock().unwrap().unwrap_or(entry.began);
            answered_at.max(entry.began).elapsed() < MAX_SILENCE
        };
        entry.vhost == self.vhost
            && entry.cluster == self.cluster
            && match entry.ended.get() {
                Some(ended) => *ended >= read_at,
                None => Arc::ptr_eq(&entry.lock, self.lock) || is_making_progress(),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::{Names, Owner};

    fn claim(resource: &str, queue: &str) -> Claim {
        let owner = Owner { namespace: "shop".into(), name: resource.into() };
        Claim { owner, names: Names { queue: queue.into(), parked: format!("{queue}.parked") } }
    }

    #[test]
    fn the_second_waits_until_it_has_seen_what_the_first_one_built() {
        let (reservations, lock, before) = (Reservations::default(), Arc::default(), Instant::now());
        let site = |vhost| Site { reservations: &reservations, cluster: "mq", vhost, lock: &lock };
        let second = claim("second", "orders.wait.2");
        let first = site("/").reserve(&claim("first", "orders"), before).unwrap();
        assert!(site("/").reserve(&second, Instant::now()).is_err());
        assert!(site("other").reserve(&second, before).is_ok());
        assert!(site("/").reserve(&claim("third", "invoices"), before).is_ok());
        drop(first);
        assert!(site("/").reserve(&second, before).is_err());
        assert!(site("/").reserve(&second, Instant::now() + Duration::from_millis(1)).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_reservation_by_another_url_lasts_only_while_its_writes_are_answered() {
        let (reservations, ours, theirs) = (Reservations::default(), Arc::default(), Arc::<WriteLock>::default());
        let site = |lock| Site { reservations: &reservations, cluster: "mq", vhost: "/", lock };
        let _first = site(&theirs).reserve(&claim("first", "orders"), Instant::now()).unwrap();
        let may_build = |lock| site(lock).reserve(&claim("second", "orders"), Instant::now()).is_ok();
        tokio::time::advance(MAX_SILENCE * 2).await;
        theirs.note_answer();
        assert!(!may_build(&ours));
        tokio::time::advance(MAX_SILENCE).await;
        assert!(!may_build(&theirs));
        assert!(may_build(&ours));
    }
}
