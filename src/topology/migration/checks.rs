//! Whether a migration can clear what is in the way, without harm to messages or to other queues.

use super::{
    holding::Holding,
    refusal::Refusal,
    survey::{Migration, Survey},
};
use crate::{
    api::Reason,
    topology::{Binding, Destination, Filter, Obstacle, Snapshot, hazards},
};

impl Migration {
    pub(super) fn check(&self, survey: &Survey, snapshot: &Snapshot) -> Result<(), Refusal> {
        let Survey { view, in_the_way, plan, unchosen, .. } = survey;
        if let Some(problem) = Obstacle::together(&[&unchosen[..], &plan.obstacles].concat(), &self.claim.owner) {
            let may_pass = [Reason::QueueUnavailable, Reason::BrokerError].contains(&problem.reason);
            return Err(if may_pass { Refusal::Unavailable(problem) } else { Refusal::Obstacle(problem) });
        }
        in_the_way.queues.iter().try_for_each(|queue| self.check_queue(queue, survey, self.is_new(snapshot)))?;
        in_the_way.exchanges.iter().try_for_each(|exchange| self.check_exchange(exchange, survey))?;
        in_the_way.bindings.iter().try_for_each(|state| self.check_route(&state.binding, view))?;
        for holding in Holding::both(self.names()).iter().filter(|holding| survey.pauses(holding, self.names())) {
            self.check_holding(holding, snapshot)?;
            let mut sources = holding.direct_bindings(snapshot).map(|state| &state.binding.source);
            if let Some(source) = sources.find(|source| snapshot.routing_type(source) == "x-local-random") {
                return Err(Refusal::Undivertible(source.clone()));
            }
        }
        Ok(())
    }

    fn check_queue(&self, queue: &str, Survey { view, record, .. }: &Survey, is_new: bool) -> Result<(), Refusal> {
        let (names, Some(state)) = (self.names(), view.queue(queue)) else { return Ok(()) };
        if queue == names.queue {
            return match () {
                () if state.type_ == "stream" => Err(Refusal::Stream(queue.into())),
                () if state.auto_delete || state.exclusive => Err(Refusal::Fleeting(queue.into())),
                () if self.publishers_paused => Ok(()),
                () if !view.is_bound(queue) => Err(Refusal::NeedsPause(format!("queue {queue:?} has no binding"))),
                // No second consumer gets to see what arrives.
                () if view.settings(queue).has_single_active_consumer() && record.consumers > 0 => Err(
                    Refusal::NeedsPause(format!("queue {queue:?} has a single active consumer and cannot be watched")),
                ),
                () => Ok(()),
            };
        }
        let mut neighbours =
            view.feeders(queue).into_iter().chain(view.targets_of(queue).into_iter().filter(|_| queue != names.parked));
        let other = neighbours.find(|it| !names.has_queue(it) && !record.wait_queues.contains(it));
        let is_foreign = state.type_ == "stream" || state.auto_delete || state.exclusive;
        let is_consumed = state.consumers.is_some_and(|count| count > 0) && is_new;
        let user = other.map(|it| format!("queue {it:?}")).or((is_foreign || is_consumed).then(|| "a consumer".into()));
        match user {
            Some(user) if queue == names.parked => return Err(Refusal::ParkingInUse { queue: queue.into(), user }),
            Some(user) => return Err(Refusal::NameInUse { kind: "queue", name: queue.into(), user }),
            None if queue == names.parked => return Ok(()),
            None if !record.wait_queues.iter().any(|wait| wait == queue) => {
                return Err(Refusal::NameInUse { kind: "queue", name: queue.into(), user: "something else".into() });
            }
            None => {}
        }
        let is_covered = |binding: &Binding| {
            record.dead_letter_exchange.as_ref() == Some(&binding.source)
                || names.has_exchange(&binding.source)
                || self.topology.sources.iter().any(|source| source.retries && source.exchange == binding.source)
        };
        let mut bindings = view.bindings_to(Destination::Queue, queue).map(|state| &state.binding);
        bindings.find(|it| !is_covered(it)).map_or(Ok(()), |binding| Err(Refusal::UnlistedRetries(binding.clone())))
    }

    fn check_exchange(&self, name: &str, Survey { view, record, .. }: &Survey) -> Result<(), Refusal> {
        let names = self.names();
        let is_own_wait = |queue: &str| {
            record.wait_queues.iter().any(|wait| wait == queue) && view.targets_of(queue).iter().eq([&names.queue])
        };
        let is_own = |queue: &str| {
            names.has_queue(queue) || is_own_wait(queue) || record.dead_letter_queues.iter().any(|it| it == queue)
        };
        let targets = view.bindings_from(name).map(|state| &state.binding);
        let targets = targets.filter(|it| it.destination_type == Destination::Exchange || !is_own(&it.destination));
        let sources = view.bindings_to(Destination::Exchange, name).map(|state| state.binding.source.clone());
        let exchanges = view.listing().exchanges.into_iter().map(|state| state.exchange.name);
        let sources = sources.chain(exchanges.filter(|it| view.alternate_of(it) == Some(name)));
        let senders = view.dead_lettering_to(name).into_iter().filter(|it| !names.has_queue(it) && !is_own_wait(it));
        let mut users = (senders.map(|queue| format!("queue {queue:?}")))
            .chain(targets.map(|it| format!("{} {:?}", it.destination_type, it.destination)))
            .chain(sources.filter(|it| !names.has_exchange(it)).map(|it| format!("exchange {it:?}")));
        users.next().map_or(Ok(()), |user| Err(Refusal::NameInUse { kind: "exchange", name: name.into(), user }))
    }

    /// It may go if ours takes the same messages, or if it leads to a wait queue that serves no other queue.
    fn check_route(&self, binding: &Binding, view: &Snapshot) -> Result<(), Refusal> {
        let (work, mut retries) = (&self.names().queue, self.topology.sources.iter().filter(|source| source.retries));
        let returns_to = view.targets_of(&binding.destination);
        let has_same_key = retries.any(|source| {
            source.exchange == binding.source
                && matches!(&source.filter, Filter::Keys(keys) if keys.contains(&binding.routing_key))
        });
        let is_wait = binding.destination_type == Destination::Queue && returns_to.contains(work);
        let is_own = self.names().has_exchange(&binding.source) || (is_wait && (has_same_key || returns_to.len() == 1));
        if is_own { Ok(()) } else { Err(Refusal::SharedRoute(binding.clone())) }
    }

    fn check_holding(&self, holding: &Holding, snapshot: &Snapshot) -> Result<(), Refusal> {
        let (managed, record) = (holding.managed(), self.names().migration());
        if self.is_new(snapshot) {
            let mut names =
                holding.exchanges().into_iter().chain([&record]).filter(|it| snapshot.exchange(it).is_some());
            if let Some(name) = names.next().or(snapshot.queue(&holding.hold).map(|state| &state.name)) {
                return Err(Refusal::NameTaken(name.clone()));
            }
        }
        let hazards = hazards::of_queue(&managed, &self.topology, snapshot).into_iter().filter_map(|it| match it {
            Obstacle::Overridden { setting, .. } => Some(setting.to_string()),
            Obstacle::Outranked { policy, .. } => Some(format!("policy {:?}", policy.name)),
            Obstacle::UnclearPattern { policy, .. } => Some(format!("policy {policy:?}")),
            _ => None,
        });
        let settings = snapshot.planned_settings(&managed);
        let cause = hazards.chain(settings.length_limits().map(|limit| limit.to_string())).next();
        cause.map_or(Ok(()), |cause| Err(Refusal::UnsafeHolding { queue: holding.hold.clone(), cause }))
    }

    /// Whether it has not begun. Later, the consumers that the statistics show may be our own.
    pub(super) fn is_new(&self, snapshot: &Snapshot) -> bool {
        !snapshot.is_migrating(self.names())
    }
}
