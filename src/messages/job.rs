//! A replay, purge, flush or move, from counting its messages to the totals.

use std::{num::NonZeroU32, time::Duration};

use tokio::time::Instant;

use super::{
    action::{Action, Fate},
    error::{Error, Result},
    guard,
    roster::Roster,
    scan::Scan,
    selection::Selection,
    session::{Event, Session},
    source::Source,
    transfer::{Scope, Totals, Transfer},
};
use crate::topology::{Guard, migration::Sorting};

const FOLLOW_PAUSE: Duration = Duration::from_millis(250);

pub struct Job<'a> {
    session: &'a Session,
    action: &'a Action,
    selection: &'a Selection,
    /// In messages a second.
    rate: Option<NonZeroU32>,
    sources: Vec<Source>,
    /// One for each source, once they are fixed.
    scopes: Vec<Scope>,
    checked: Instant,
}

impl<'a> Job<'a> {
    /// Checks that the job is safe. It takes no message, and changes nothing.
    pub async fn new(
        session: &'a Session,
        action: &'a Action,
        selection: &'a Selection,
        rate: Option<NonZeroU32>,
    ) -> Result<Self> {
        let (safety, checked, mut sources) = (session.safety(), Instant::now(), Vec::new());
        for queue in action.sources(&safety)? {
            action.check(&safety, &queue)?;
            Guard::of(&queue, &session.names, &session.snapshot)?;
            let mut source = Source::open(session, &queue).await?;
            // An old queue may have the name of one.
            source.is_store &= !matches!(action, Action::Carry { .. });
            sources.push(source);
        }
        Ok(Self { session, action, selection, rate, sources, scopes: Vec::new(), checked })
    }

    /// How many messages it would handle. Only a filter makes it read them.
    pub async fn count(mut self) -> Result<u64> {
        if self.sources.iter().any(|source| self.must_read(source)) {
            return self.fix_messages().await;
        }
        let ready = self.sources.iter().map(|source| source.count.ready).sum();
        Ok(self.selection.limit.map_or(ready, |limit| limit.min(ready)))
    }

    /// Settles which messages `run` handles, and returns how many. It holds none afterwards, so a person can be asked.
    pub async fn fix_messages(&mut self) -> Result<u64> {
        let mut total = 0;
        for source in &self.sources {
            let scope = self.scope(source, total, None).await?;
            total += scope.len();
            self.scopes.push(scope);
        }
        Ok(total)
    }

    /// The totals are true whether or not it ran to its end.
    pub async fn run(mut self) -> (Totals, Result<()>) {
        let mut transfer = Transfer::new(self.session, self.action, self.selection, self.rate, self.checked);
        let mut outcome = self.run_sources(&mut transfer).await;
        if self.selection.follows {
            outcome = match outcome {
                Ok(()) => self.follow(&mut transfer).await,
                stopped => stopped,
            };
            // That is how it is meant to end.
            outcome = outcome.or_else(|error| if matches!(error, Error::Cancelled) { Ok(()) } else { Err(error) });
        }
        let (totals, has_left_some) = (transfer.totals, transfer.has_left_some);
        let mut outcome = outcome.and(transfer.finish().await);
        for source in self.sources.iter().filter(|source| !source.is_store) {
            let left = self.leave(source, outcome.is_ok(), has_left_some || self.must_read(source)).await;
            outcome = outcome.and(left);
        }
        (totals, outcome)
    }

    async fn run_sources(&mut self, transfer: &mut Transfer<'_>) -> Result<()> {
        // A paced job lasts, so it fixes the messages of all its queues now.
        if self.scopes.is_empty() && self.rate.is_some() && !self.selection.follows {
            self.fix_messages().await?;
        }
        let mut fixed = std::mem::take(&mut self.scopes).into_iter();
        for mut source in self.sources.clone() {
            let can_be_overtaken = self.rate.is_some() && source.has_priorities;
            let scope = match fixed.next() {
                None => self.scope(&source, transfer.totals.messages, Some(transfer)).await?,
                // For as long as it runs, arrivals of a higher priority would use up the count.
                Some(Scope::First(count))
                    if can_be_overtaken && guard::can_be_read_twice(self.session, &source.queue) =>
                {
                    Scope::Listed(self.list(&source, Some(count), None).await?)
                }
                Some(scope) => scope,
            };
            if scope.len() > 0 {
                guard::put_on(self.session, &source.queue).await?;
                source.recount(self.session).await?;
                transfer.run(&source, scope).await?;
            }
        }
        Ok(())
    }

    /// Goes through the source again whenever it has changed, until the limit is reached.
    async fn follow(&mut self, transfer: &mut Transfer<'_>) -> Result<()> {
        let (mut unwanted, mut last_round) = (0, Instant::now());
        while self.selection.limit != Some(transfer.totals.messages) {
            self.session.sleep(FOLLOW_PAUSE).await?;
            let mut ready = 0;
            for source in &mut self.sources {
                source.recount(self.session).await?;
                ready += source.count.ready;
            }
            // An arrival and a departure can leave the count as it was.
            if ready > 0 && (ready != unwanted || last_round.elapsed() > FOLLOW_PAUSE * 40) {
                let before = transfer.totals.messages;
                self.run_sources(transfer).await?;
                (unwanted, last_round) = (ready.saturating_sub(transfer.totals.messages - before), Instant::now());
            }
        }
        Ok(())
    }

    /// Whether only reading the source can tell how many of its messages are wanted.
    fn must_read(&self, source: &Source) -> bool {
        let is_shared = |sorting: &Sorting| {
            sorting.is_shared(&source.queue, &self.session.snapshot)
                && guard::can_be_read_twice(self.session, &source.queue)
        };
        self.selection.has_filters()
            || (matches!(self.action, Action::Move { .. }) && self.selection.sorting.as_ref().is_some_and(is_shared))
    }

    /// Tidies up after a move from someone else's queue.
    async fn leave(&self, source: &Source, was_drained: bool, has_left_some: bool) -> Result<()> {
        let Session { names, snapshot, report, .. } = self.session;
        if was_drained {
            source.report_leftovers(self.session).await?;
        } else if let Some(limit) = &Guard::of(&source.queue, names, snapshot)?.limit {
            report(Event::LimitApplies { limit });
        }
        let is_empty = was_drained && self.session.amqp.count(&source.queue).await?.ready == 0;
        // Other queues' messages, or those that a filter passed over, have been put back.
        guard::take_off(self.session, &source.queue, is_empty || (was_drained && !has_left_some)).await
    }

    /// `earlier` is how many messages the queues before this one gave. Someone else's queue is only counted, unless
    /// there is a filter: all of it is wanted, and to read it we might have to change its policy.
    async fn scope(&self, source: &Source, earlier: u64, transfer: Option<&mut Transfer<'_>>) -> Result<Scope> {
        let limit = self.selection.limit.map(|limit| limit - earlier);
        Ok(if source.is_store || self.must_read(source) {
            Scope::Listed(self.list(source, limit, transfer).await?)
        } else {
            Scope::First(source.count.ready.min(limit.unwrap_or(u64::MAX)))
        })
    }

    /// Reads the selected messages, and puts them back. Given a transfer, it has that settle those that need no copy
    /// while they are still held, which saves reading them twice. They are then not on the roster.
    async fn list(&self, source: &Source, limit: Option<u64>, transfer: Option<&mut Transfer<'_>>) -> Result<Roster> {
        let (mut roster, mut to_settle) = (Roster::default(), Vec::new());
        if source.count.ready == 0 {
            return Ok(roster);
        }
        if !source.is_store && !guard::can_be_read_twice(self.session, &source.queue) {
            let cause = "gives up or delays messages that are put back, so it cannot be filtered; move all of it";
            return Err(Error::CannotDrain(format!("queue {:?} {cause}", source.queue)));
        }
        guard::put_on(self.session, &source.queue).await?;
        let mut scan = Scan::open(self.session, source, self.selection, limit).await?;
        let outcome = async {
            while let Some(messages) = scan.next().await? {
                let room = scan.reader.room_for_properties();
                for message in messages {
                    match transfer.is_some().then(|| self.action.fate(&message, self.session, room)) {
                        Some(Fate::Settle(verdict)) => to_settle.push((message.receipt, verdict)),
                        _ => roster.add(&message),
                    }
                }
            }
            // Not before the last is taken, or a message that fails again at once could be taken a second time.
            if let Some(transfer) = transfer {
                transfer.settle_held(&mut scan.reader, &to_settle).await
            } else {
                Ok(())
            }
        };
        outcome.await.and(scan.finish().await).map(|()| roster)
    }
}

/// A job can be spawned on a runtime with many threads.
const _: fn(Job) = |job| {
    fn is_send(_: impl Send) {}
    is_send(job.run());
};
