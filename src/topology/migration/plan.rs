//! The tasks that remain of a migration, in an order that makes every prefix safe.

use std::time::Duration;

use super::{
    holding::Holding,
    record::Record,
    refusal::Refusal,
    sorting::Sorting,
    survey::{Migration, Survey},
    task::{Cargo, Move, Task},
    warnings::warnings,
};
use crate::topology::{
    Destination, Names, Phase, Snapshot, Step,
    objects::{DEAD_LETTER_EXCHANGE, MESSAGE_TTL},
};

/// Under a shorter TTL, the backlog could expire before the consumers are back.
const SHORT_TTL: Duration = Duration::from_secs(3_600);
/// Under a shorter one, it could expire behind what has piled up during the pause.
const VERY_SHORT_TTL: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Outline {
    pub tasks: Vec<Task>,
    pub record: Record,
    /// What the user should know before agreeing.
    pub warnings: Vec<String>,
}

impl Outline {
    /// Whether it does more than look for old messages.
    pub fn changes_objects(&self) -> bool {
        self.tasks.iter().any(|task| !matches!(task, Task::Move(_)))
    }
}

struct Planner<'a> {
    names: &'a Names,
    snapshot: &'a Snapshot,
    survey: &'a Survey,
    is_paced: bool,
    tasks: Vec<Task>,
}

impl Migration {
    pub fn plan(&self, snapshot: &Snapshot) -> Result<Outline, Refusal> {
        let (names, survey) = (self.names(), &self.survey(snapshot));
        self.check(survey, snapshot)?;
        let mut planner = self.planner(snapshot, survey);
        let [work, parked] = Holding::both(names);
        let is_used = |it: &&Holding| survey.pauses(it, names) || (it.has_remains(snapshot) && !self.is_new(snapshot));
        let holdings: Vec<&Holding> = [&work, &parked].into_iter().filter(is_used).collect();

        holdings.iter().for_each(|holding| planner.steps(holding.build(snapshot)));
        if survey.pauses(&work, names) {
            planner.pause(&work, &parked);
        }
        let feeds = planner.build_ladder();
        if !holdings.is_empty() && self.races_ttl(survey, SHORT_TTL) {
            planner.tasks.push(Task::AwaitConsumer(names.queue.clone()));
        }
        planner.give_back(&holdings, feeds);
        planner.old_messages();
        planner.clear_up(&holdings);

        let (mut tasks, record) = (planner.tasks, survey.record.clone());
        if self.is_new(snapshot) && tasks.iter().any(|task| matches!(task, Task::Step(_))) {
            tasks.insert(0, Task::Step(Step::DeclareExchange(record.exchange(names))));
        } else if self.is_new(snapshot) {
            return Ok(Outline { tasks, record, warnings: Vec::new() });
        }
        tasks.push(Task::Step(Step::DeleteExchange(names.migration())));
        Ok(Outline { tasks, record, warnings: warnings(&names.queue, survey) })
    }

    /// The tasks that give the old queue its bindings and messages again. `None` if there is no old queue to return to.
    pub fn way_back(&self, snapshot: &Snapshot) -> Option<Vec<Task>> {
        let (names, survey, both) = (self.names(), &self.survey(snapshot), Holding::both(self.names()));
        let holdings: Vec<&Holding> = both.iter().filter(|holding| holding.has_remains(snapshot)).collect();
        let lacks_queue = holdings.iter().any(|holding| snapshot.queue(&holding.queue).is_none());
        if self.is_new(snapshot) || lacks_queue || !survey.pauses(&both[0], names) {
            return None;
        }
        let mut planner = self.planner(snapshot, survey);
        holdings.iter().for_each(|holding| planner.steps(holding.build(snapshot)));
        // These were written for the new queue, and would change how the old one behaves.
        if snapshot.exchange(&names.claim()).is_none() {
            let ours = [names.hold_policy(), names.park_policy(), Names::policy(&names.queue)];
            planner.steps(ours.into_iter().filter(|name| snapshot.policy(name).is_some()).map(Step::DeletePolicy));
        }
        planner.give_back(&holdings, Vec::new());
        planner.clear_up(&holdings);
        planner.steps([Step::DeleteExchange(names.migration())]);
        Some(planner.tasks)
    }

    /// Whether an application has bound the old queue again, past the diversion.
    pub fn is_bypassed(&self, snapshot: &Snapshot) -> bool {
        let [work, _] = Holding::both(self.names());
        work.direct_bindings(snapshot).next().is_some()
    }

    fn planner<'a>(&'a self, snapshot: &'a Snapshot, survey: &'a Survey) -> Planner<'a> {
        let is_paced = self.races_ttl(survey, VERY_SHORT_TTL);
        Planner { names: self.names(), snapshot, survey, is_paced, tasks: Vec::new() }
    }

    /// Whether the queue had consumers, which must get to each message in less than this time.
    fn races_ttl(&self, survey: &Survey, time: Duration) -> bool {
        let ttl = self.topology.settings.get(MESSAGE_TTL).and_then(|ttl| ttl.as_u64());
        survey.record.consumers > 0 && ttl.is_some_and(|ttl| Duration::from_millis(ttl) < time)
    }
}

impl Planner<'_> {
    fn steps(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.tasks.extend(steps.into_iter().map(Task::Step));
    }

    fn is_replaced(&self, queue: &str) -> bool {
        self.survey.in_the_way.queues.iter().any(|it| it == queue)
    }

    fn backlog(&self, holding: &Holding, from: &str, exchange: &str, to: &str) -> Move {
        let mut sorting = Sorting::backlog(&self.names.queue, &self.survey.record.wait_queues);
        let cargo = if holding.queue == self.names.queue { Cargo::Backlog } else { Cargo::Parked };
        if cargo == Cargo::Parked {
            (sorting.backlog_of, sorting.is_backlog) = (None, false);
        }
        let is_paced = self.is_paced && to == self.names.queue;
        Move { cargo, from: from.into(), exchange: exchange.into(), to: to.into(), sorting, is_paced }
    }

    fn retries(&self, exchange: &str, to: &str) -> Vec<Move> {
        let Survey { view, record, in_the_way, .. } = self.survey;
        let waits = record.wait_queues.iter().filter(|wait| view.queue(wait).is_some() && !view.is_claimed(wait));
        let moves = waits.map(|wait| {
            let way_back = view.settings(wait).text(DEAD_LETTER_EXCHANGE);
            let cut_off = self.is_replaced(wait) || way_back.is_some_and(|it| in_the_way.exchanges.contains(&it));
            let sorting = Sorting::retries(&self.names.queue, &record.wait_queues, wait, cut_off, view);
            Move {
                cargo: Cargo::Retries,
                from: wait.clone(),
                exchange: exchange.into(),
                to: to.into(),
                sorting,
                is_paced: false,
            }
        });
        moves.collect()
    }

    /// Diverts the traffic, empties all that is to be replaced, and deletes it but for the work queue.
    fn pause(&mut self, work: &Holding, parked: &Holding) {
        let (snapshot, in_the_way) = (self.snapshot, &self.survey.in_the_way);
        let mut moves = Vec::new();
        for holding in [work, parked] {
            if self.survey.pauses(holding, self.names) && snapshot.queue(&holding.queue).is_some() {
                self.steps(holding.divert(snapshot));
                moves.push(self.backlog(holding, &holding.queue, &holding.hold, &holding.hold));
            }
        }
        let watched = moves.first().filter(|first| first.from == work.queue).cloned();
        moves.extend(self.retries(&work.hold, &work.hold));
        let others = || in_the_way.queues.iter().filter(|queue| **queue != work.queue).cloned();
        let queues = [work.queue.clone()].into_iter().chain(others()).collect();
        self.tasks.extend(moves.iter().cloned().map(Task::Move));
        self.tasks.push(Task::Empty { queues, moves, watched, policies: Vec::new() });
        self.steps(others().map(Step::DeleteEmptyQueue));
        self.steps(in_the_way.exchanges.iter().cloned().map(Step::DeleteExchange));
    }

    /// The operator's own plan. Returns the steps that lead new messages to the work queue, and those after them.
    fn build_ladder(&mut self) -> Vec<Step> {
        let (names, replaces) = (self.names, self.is_replaced(&self.names.queue));
        let (mut claim, mut feeds) = (None, Vec::new());
        for (phase, step) in self.survey.plan.steps.with_phases() {
            match step {
                // If the old queue stays after all, it is not ours.
                Step::DeclareExchange(it) if replaces && it.name == names.claim() => claim = Some(step.clone()),
                Step::DeclareQueue(queue) if replaces && queue.name == names.queue => {
                    self.tasks.push(Task::Replace(queue.clone()));
                    self.steps(claim.take());
                }
                Step::Bind(binding) if binding.destination == names.retry() => self.steps([step.clone()]),
                _ if phase >= Phase::Feeds => feeds.push(step.clone()),
                _ => self.steps([step.clone()]),
            }
        }
        // Only now that ours is there, so that a retry always has a route.
        self.steps(self.survey.in_the_way.bindings.iter().cloned().map(Step::Unbind));
        feeds
    }

    /// `feeds` come once the holding queue gets no more, or a message would reach both queues.
    fn give_back(&mut self, holdings: &[&Holding], feeds: Vec<Step>) {
        let Survey { view, in_the_way, .. } = self.survey;
        let is_forward = self.tasks.iter().any(|task| matches!(task, Task::Empty { .. }));
        holdings.iter().for_each(|holding| self.steps(holding.open()));
        self.steps(feeds);
        for holding in holdings {
            let had = view.bindings_to(Destination::Queue, &holding.queue).filter(|state| {
                let is_gone =
                    in_the_way.exchanges.contains(&state.binding.source) || in_the_way.bindings.contains(state);
                let is_diverted = || {
                    let diverted = self.snapshot.bindings_to(Destination::Exchange, &holding.entrance);
                    diverted.filter_map(|it| holding.original(&it.binding)).any(|it| it == state.binding)
                };
                if is_forward { !is_gone } else { is_diverted() }
            });
            self.steps(holding.restore(had));
        }
        self.tasks.extend(self.returns(holdings).into_iter().map(Task::Move));
    }

    fn returns(&self, holdings: &[&Holding]) -> Vec<Move> {
        holdings.iter().map(|holding| self.backlog(holding, &holding.hold, &holding.back, &holding.queue)).collect()
    }

    fn old_messages(&mut self) {
        let (names, Survey { view, record, .. }) = (self.names, self.survey);
        let mut moves = self.retries(&names.replay(), &names.queue);
        moves.retain(|it| !self.is_replaced(&it.from) && !view.policy_of(&it.from).is_some_and(|it| it.rivals_ours()));
        let dead = record.dead_letter_queues.iter().filter(|it| view.queue(it).is_some() && !view.is_claimed(it));
        moves.extend(dead.map(|from| Move {
            cargo: Cargo::DeadLetters,
            from: from.clone(),
            exchange: names.park(),
            to: names.parked.clone(),
            sorting: Sorting::dead_letters(&names.queue, &record.wait_queues),
            is_paced: false,
        }));
        self.tasks.extend(moves.into_iter().map(Task::Move));
    }

    fn clear_up(&mut self, holdings: &[&Holding]) {
        if holdings.is_empty() {
            return;
        }
        self.tasks.push(Task::Empty {
            queues: holdings.iter().map(|holding| holding.hold.clone()).collect(),
            moves: self.returns(holdings),
            watched: None,
            policies: holdings.iter().map(|holding| holding.managed().policy).collect(),
        });
        holdings.iter().for_each(|holding| self.steps(holding.remove()));
    }
}
