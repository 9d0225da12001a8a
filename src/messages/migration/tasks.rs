//! Each task of a migration.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::summary::Summary;
use crate::{
    messages::{
        Action, Event, Job, Selection, Session,
        error::{Error, Result},
        tap::Tap,
    },
    topology::{
        Guard, Policy, Queue, Reading, Step,
        migration::{Cargo, Migration, Move, Proof, Proven, Refusal, Task},
    },
};

/// How many messages a paced move first puts before the consumers.
const FIRST_LINE: u64 = 8;
const DECLARE_TRIES: u32 = 5;
const POLL: Duration = Duration::from_secs(1);
/// How long a full queue may take no message, and cancelled consumers may take to come back.
const PATIENCE: Duration = Duration::from_secs(60);

/// What migrations that run side by side must take turns at.
#[derive(Default)]
pub struct Locks {
    policies: Mutex<()>,
    /// A reader hides a queue's messages from the next, and looks like a consumer to it.
    queues: Mutex<HashMap<String, Arc<Mutex<()>>>>,
}

impl Locks {
    async fn queue(&self, name: &str) -> OwnedMutexGuard<()> {
        let lock = self.queues.lock().await.entry(name.into()).or_default().clone();
        lock.lock_owned().await
    }
}

pub(super) struct Worker<'a> {
    pub session: &'a mut Session,
    pub migration: &'a Migration,
    pub locks: &'a Locks,
    pub summary: &'a mut Summary,
    pub tap: Option<Tap>,
    /// By old queue, why it was not read.
    pub unread: HashMap<String, String>,
}

impl Worker<'_> {
    pub async fn observe(&mut self) -> Result<()> {
        self.session.snapshot = self.session.observe().await?;
        Ok(())
    }

    /// Returns false if the tasks after it must be planned afresh.
    pub async fn carry_out(&mut self, task: &Task) -> Result<bool> {
        self.session.check_cancelled()?;
        (self.session.report)(Event::Task(task));
        match task {
            Task::Step(step) => self.apply(step).await?,
            Task::Move(route) => _ = self.carry(route).await?,
            Task::Empty { queues, moves, watched, policies } => {
                return self.empty(queues, moves, watched.as_ref(), policies).await;
            }
            Task::Replace(queue) => return self.replace(queue).await,
            Task::AwaitConsumer(queue) => self.await_consumer(queue).await?,
        }
        Ok(true)
    }

    pub async fn close_tap(&mut self) {
        if let Some(tap) = self.tap.take() {
            tap.close().await;
        }
    }

    async fn apply(&mut self, step: &Step) -> Result<()> {
        // A queue that is not replaced is watched until messages are let in again.
        if matches!(step, Step::Bind(binding) if binding.destination == self.session.names.queue) {
            self.close_tap().await;
        }
        let _turn = if step.writes_policy() { Some(self.locks.policies.lock().await) } else { None };
        self.session.broker.apply(step).await?;
        Ok(())
    }

    /// Returns how many it moved.
    async fn carry(&mut self, route: &Move) -> Result<u64> {
        let _turn = self.locks.queue(&route.from).await;
        let (mut total, mut progressed, mut line) = (0, Instant::now(), FIRST_LINE);
        loop {
            let count = self.session.amqp.count(&route.from).await?;
            // A consumer could reject a message straight into the gap.
            let is_risky = count.consumers > 0 && route.sorting.returning.is_some();
            if count.ready == 0 && !is_risky {
                return Ok(total);
            }
            self.observe().await?;
            if !self.may_read(route, count.consumers)? {
                return Ok(total);
            }
            let (moved, outcome) = self.carry_some(route, route.is_paced.then_some(line)).await;
            // The line may grow for as long as the consumers empty it at once.
            if route.is_paced && moved > 0 && self.session.amqp.count(&route.to).await?.ready == 0 {
                line += line / 4;
            }
            self.summary.add(route, moved);
            total += moved;
            match outcome {
                Err(Error::DestinationFull) if moved > 0 => progressed = Instant::now(),
                Err(Error::DestinationFull) if progressed.elapsed() < PATIENCE => self.session.sleep(POLL / 4).await?,
                Err(Error::DestinationFull) => return Err(Error::NoRoom(route.to.clone())),
                other => return other.map(|()| total),
            }
        }
    }

    fn may_read(&mut self, route: &Move, consumers: u64) -> Result<bool> {
        let Session { names, snapshot, .. } = &*self.session;
        let is_old_store = matches!(route.cargo, Cargo::Retries | Cargo::DeadLetters);
        let returns_directly = route.sorting.returning.is_some() && route.to != names.queue;
        let why = match Guard::of(&route.from, names, snapshot) {
            Err(unguardable) => unguardable.to_string(),
            _ if consumers > 0 && is_old_store => "something consumes it".into(),
            // Nobody else gets a message, so its consumer empties it.
            _ if consumers > 0 && snapshot.settings(&route.from).has_single_active_consumer() => return Ok(false),
            Ok(_) => return Ok(true),
        };
        if returns_directly && !self.migration.publishers_paused {
            let cause =
                format!("queue {:?} gets dead letters from {:?}, which cannot be emptied", names.queue, route.from);
            return Err(Refusal::NeedsPause(cause).into());
        }
        self.unread.insert(route.from.clone(), why);
        Ok(false)
    }

    /// As many as there is room for. `line` is the most ready messages that the destination is to have.
    async fn carry_some(&self, route: &Move, line: Option<u64>) -> (u64, Result<()>) {
        let (session, action) = (&*self.session, Action::carry(route));
        let job = async {
            // A full queue that keeps the newest refuses nothing, and would drop the backlog.
            let settings = session.snapshot.settings(&route.to);
            let cap =
                settings.number("max-length").filter(|_| settings.text("overflow").as_deref() == Some("drop-head"));
            let mut selection = Selection { sorting: Some(route.sorting.clone()), ..Selection::default() };
            selection.stops_at_direct = route.from == session.names.queue && !self.migration.publishers_paused;
            if let Some(cap) = cap.filter(|_| route.sorting.is_backlog).into_iter().chain(line).min() {
                selection.limit = Some(cap.saturating_sub(session.amqp.count(&route.to).await?.ready));
            }
            let (totals, outcome) = Job::new(session, &action, &selection, None).await?.run().await;
            let lacked_room =
                selection.limit == Some(totals.messages) && session.amqp.count(&route.from).await?.ready > 0;
            Ok((totals.messages, outcome.and(if lacked_room { Err(Error::DestinationFull) } else { Ok(()) })))
        };
        job.await.unwrap_or_else(|error| (0, Err(error)))
    }

    /// Waits for this long, and returns how many messages arrived in the watched queue.
    async fn watch(&mut self, time: Duration, route: Option<&Move>) -> Result<u64> {
        let Some(tap) = &mut self.tap else { return self.session.sleep(time).await.map(|()| 0) };
        let count = tap.carry(self.session, time, self.migration.publishers_paused).await?;
        route.iter().for_each(|route| self.summary.add(route, count));
        Ok(count)
    }

    async fn empty(
        &mut self,
        queues: &[String],
        moves: &[Move],
        watched: Option<&Move>,
        policies: &[Policy],
    ) -> Result<bool> {
        self.close_tap().await;
        if let Some(route) = watched {
            self.observe().await?;
            self.tap = Some(Tap::open(self.session, route).await?);
        }
        let (mut proof, mut to_refresh) = (Proof::new(Instant::now()), Vec::from_iter(policies));
        loop {
            self.session.check_cancelled()?;
            let mut moved = self.watch(POLL, watched).await?;
            for route in moves.iter().filter(|route| Some(*route) != watched) {
                moved += self.carry(route).await?;
            }
            // The tap gets none while a single active consumer is ahead of it.
            let has_ready = match watched {
                Some(route) => self.session.amqp.count(&route.from).await?.ready > 0,
                None => false,
            };
            if moved > 0 || has_ready {
                proof.disturb(Instant::now());
            }
            let began = Instant::now();
            self.observe().await?;
            let snapshot = &self.session.snapshot;
            if watched.is_some() && self.migration.is_bypassed(snapshot) {
                return Ok(false);
            }
            match proof.judge(queues, Reading { snapshot, began, ended: Instant::now() }) {
                Proven::Empty => return Ok(true),
                Proven::Stuck(queue) => return Err(Error::NotEmptied(queue)),
                Proven::NotYet => {}
            }
            // The broker would take three minutes to notice that they have a route now.
            if queues.iter().filter_map(|queue| snapshot.depth(queue)).any(|depth| depth.held > 0) {
                for policy in std::mem::take(&mut to_refresh) {
                    self.apply(&Step::RefreshPolicy(policy.clone())).await?;
                }
            }
        }
    }

    async fn replace(&mut self, queue: &Queue) -> Result<bool> {
        // The ladder has been built since the proof.
        self.observe().await?;
        let has_arrivals = self.watch(Duration::from_millis(20), None).await? > 0;
        let has_ready = self.session.amqp.count(&queue.name).await?.ready > 0;
        if has_arrivals || has_ready || self.migration.is_bypassed(&self.session.snapshot) {
            return Ok(false);
        }
        self.session.broker.apply(&Step::DeleteQueue(queue.name.clone())).await?;
        self.declare_anew(queue).await?;
        self.close_tap().await;
        self.summary.rebuilt = true;
        Ok(true)
    }

    /// In a cluster, the node that answers can go on seeing the old queue for a moment after its deletion.
    async fn declare_anew(&mut self, queue: &Queue) -> Result<()> {
        let (began, mut tries_without_queue) = (Instant::now(), 0);
        loop {
            let asked = began.elapsed();
            let declared = self.session.broker.apply(&Step::DeclareQueue(queue.clone())).await;
            self.observe().await?;
            let snapshot = &self.session.snapshot;
            if self.migration.needs_rebuild(snapshot) {
                if asked > POLL {
                    return Err(Error::Redeclared(queue.name.clone()));
                }
            } else if declared.is_ok() || tries_without_queue == DECLARE_TRIES {
                return Ok(declared.map(drop)?);
            } else {
                tries_without_queue += 1;
            }
        }
    }

    async fn await_consumer(&self, queue: &str) -> Result<()> {
        let began = Instant::now();
        while self.session.amqp.count(queue).await?.consumers == 0 {
            if began.elapsed() > PATIENCE {
                return Err(Error::NoConsumer(queue.into()));
            }
            self.session.sleep(POLL / 10).await?;
        }
        Ok(())
    }
}
