//! From a topology to the objects that make it up.

use super::{
    Binding, Destination, Exchange, Filter, Names, Policy, Queue, Source, Table, Topology, fallback,
    leftovers::Leftovers,
    names::exact_pattern,
    objects::{
        ALTERNATE_EXCHANGE, DEAD_LETTER_EXCHANGE, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, LAST_EXCHANGE, LAST_REASON,
        MESSAGE_TTL, OVERFLOW, RETRY_COUNT,
    },
};
use crate::api::{ExchangeType, HeaderMatch, Millis, QueueType, Trigger, rules};

/// The reasons for which a message dies without a rejection.
pub(super) const NOT_REJECTED: [&str; 3] = ["expired", "maxlen", "delivery_limit"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Work,
    Wait { rung: usize, delay: Millis },
    Parking,
    Unroutable,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ManagedQueue {
    pub role: Role,
    pub type_: QueueType,
    pub queue: Queue,
    pub policy: Policy,
}

/// The ladder, which is ours alone, and the exchanges that feed it, which are not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Desired {
    /// The wait queues in order, the parking queue, then the work queue.
    pub queues: Vec<ManagedQueue>,
    pub exchanges: Vec<Exchange>,
    pub bindings: Vec<Binding>,
    pub fallbacks: Vec<Policy>,
    pub feeds: Vec<Feed>,
}

/// One source exchange.
#[derive(Clone, Debug, PartialEq)]
pub struct Feed {
    pub name: String,
    /// What to create if it is absent.
    pub exchange: Option<Exchange>,
    pub bindings: Vec<Binding>,
    pub unroutable: Option<Unroutable>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unroutable {
    pub queue: ManagedQueue,
    pub exchange: Exchange,
    pub binding: Binding,
    /// Gives the source exchange its alternate exchange.
    pub policy: Policy,
}

/// Everything in a `Desired`, by kind.
pub struct Objects<'a> {
    pub queues: Vec<&'a Queue>,
    pub exchanges: Vec<&'a Exchange>,
    pub bindings: Vec<&'a Binding>,
    pub policies: Vec<&'a Policy>,
}

pub(super) fn render_with(topology: &Topology, leftovers: &Leftovers) -> Desired {
    let Topology { names, delays, trigger, .. } = topology;
    let mut desired = Desired { feeds: feeds(topology), ..Desired::default() };

    let rungs = (1..).zip(delays.iter().copied()).chain(leftovers.draining.iter().copied());
    for (rung, delay) in rungs {
        let keys = side_policy_keys(&names.back(rung)).with(MESSAGE_TTL, delay.0);
        desired.queues.push(side_queue(Role::Wait { rung, delay }, &names.wait(rung), keys));
    }
    let draining = leftovers.draining.iter().map(|(rung, _)| *rung);
    for rung in (1..=delays.len()).chain(draining).chain(leftovers.ways_back.iter().copied()) {
        // Not internal, as some frameworks republish a message to the exchange that it came by.
        desired.fanout(Exchange::ours(&names.back(rung), ExchangeType::Fanout), &names.queue);
    }
    desired.queues.push(side_queue(Role::Parking, &names.parked, side_policy_keys(&names.replay())));
    desired.fanout(Exchange::ours(&names.park(), ExchangeType::Fanout), &names.parked);
    desired.fanout(Exchange::ours(&names.replay(), ExchangeType::Fanout), &names.queue);

    let rejection_retries = *trigger == Trigger::Reject && !delays.is_empty();
    let has_reject_entrance = rejection_retries || leftovers.reject_entrance;
    if has_reject_entrance {
        desired.reject_entrance(names, delays.len(), &leftovers.removed_rungs);
    }
    if *trigger == Trigger::Republish || leftovers.republish_entrance {
        desired.republish_entrance(names, delays.len());
    }
    desired.queues.push(work_queue(topology, &if rejection_retries { names.dlx() } else { names.park() }));

    let quorum = desired.queues.iter().filter(|managed| managed.type_ == QueueType::Quorum);
    desired.fallbacks.push(fallback::hold(names, quorum.map(|managed| managed.queue.name.as_str())));
    if topology.queue_type == QueueType::Classic {
        desired.fallbacks.push(fallback::park(names));
        desired.fallbacks.extend(has_reject_entrance.then(|| fallback::wait_in_place_of_parking(names)));
    }
    desired
}

impl Desired {
    pub fn objects(&self) -> Objects<'_> {
        let kept = || self.feeds.iter().filter_map(|feed| feed.unroutable.as_ref());
        let queues = || self.queues.iter().chain(kept().map(|kept| &kept.queue));
        let sources = self.feeds.iter().filter_map(|feed| feed.exchange.as_ref());
        let feeding = self.feeds.iter().flat_map(|feed| &feed.bindings);
        Objects {
            queues: queues().map(|managed| &managed.queue).collect(),
            exchanges: self.exchanges.iter().chain(sources).chain(kept().map(|kept| &kept.exchange)).collect(),
            bindings: self.bindings.iter().chain(feeding).chain(kept().map(|kept| &kept.binding)).collect(),
            policies: queues()
                .map(|managed| &managed.policy)
                .chain(&self.fallbacks)
                .chain(kept().map(|kept| &kept.policy))
                .collect(),
        }
    }

    pub(super) fn work_queue(&self) -> &ManagedQueue {
        self.queues.last().expect("every ladder has a work queue")
    }

    pub(super) fn work_queue_mut(&mut self) -> &mut ManagedQueue {
        self.queues.last_mut().expect("every ladder has a work queue")
    }

    fn fanout(&mut self, exchange: Exchange, queue: &str) {
        self.bindings.push(Binding::by_key(&exchange.name, queue, ""));
        self.exchanges.push(exchange);
    }

    fn reject_entrance(&mut self, names: &Names, rungs: usize, removed_rungs: &[usize]) {
        let (dlx, first) = (names.dlx(), names.first());
        self.exchanges
            .push(Exchange::ours(&dlx, ExchangeType::Headers).internal().with(ALTERNATE_EXCHANGE, first.as_str()));
        // With this alternate, a rejection has somewhere to go even while there is no first rung.
        self.exchanges
            .push(Exchange::ours(&first, ExchangeType::Fanout).internal().with(ALTERNATE_EXCHANGE, names.park()));
        if rungs > 0 {
            self.bindings.push(Binding::by_key(&first, &names.wait(1), ""));
        }
        let died = |reason: &str| Table::default().with(LAST_REASON, reason);
        // By way of the exchange: a binding to the queue would go with the queue, and leave these to `Q.first`.
        let parks = |headers| Binding::by_headers(&dlx, &names.park(), HeaderMatch::All, headers).into_exchange();
        for rung in (1..=rungs).chain(removed_rungs.iter().copied()) {
            let headers = died("rejected").with(LAST_EXCHANGE, names.back(rung));
            self.bindings.push(if rung < rungs {
                Binding::by_headers(&dlx, &names.wait(rung + 1), HeaderMatch::All, headers)
            } else {
                parks(headers)
            });
        }
        // Coming back from a wait queue, these would be a loop without a rejection, which the broker does not pass on.
        self.bindings.extend(NOT_REJECTED.map(|reason| parks(died(reason))));
    }

    fn republish_entrance(&mut self, names: &Names, rungs: usize) {
        let retry = names.retry();
        self.exchanges.push(Exchange::ours(&retry, ExchangeType::Headers).with(ALTERNATE_EXCHANGE, names.park()));
        for rung in 1..=rungs {
            let headers = Table::default().with(RETRY_COUNT, rung);
            self.bindings.push(Binding::by_headers(&retry, &names.wait(rung), HeaderMatch::All, headers));
        }
    }
}

fn dead_letters_to(exchange: &str, type_: QueueType) -> Table {
    let keys = Table::default().with(DEAD_LETTER_EXCHANGE, exchange).with(OVERFLOW, "reject-publish");
    match type_ {
        QueueType::Quorum => keys.with(DEAD_LETTER_STRATEGY, "at-least-once"),
        QueueType::Classic => keys,
    }
}

fn managed(role: Role, name: &str, type_: QueueType, arguments: Table, keys: Table) -> ManagedQueue {
    let arguments = arguments.with("x-queue-type", type_.to_string());
    ManagedQueue {
        role,
        type_,
        queue: Queue { name: name.into(), durable: true, auto_delete: false, arguments },
        policy: Policy::ours(Names::policy(name), exact_pattern(name), format!("{type_}_queues"), keys),
    }
}

/// For a queue that only keeps messages. Its delivery limit lets them be looked at any number of times, and on 3.13 it
/// also keeps them in order when they are.
pub(super) fn side_policy_keys(dead_letter_exchange: &str) -> Table {
    dead_letters_to(dead_letter_exchange, QueueType::Quorum).with(DELIVERY_LIMIT, rules::MAX_DELIVERY_LIMIT)
}

fn side_queue(role: Role, name: &str, keys: Table) -> ManagedQueue {
    managed(role, name, QueueType::Quorum, Table::default(), keys)
}

fn work_queue(topology: &Topology, dead_letters: &str) -> ManagedQueue {
    let Topology { names, queue_type, settings, .. } = topology;
    let keys = dead_letters_to(dead_letters, *queue_type);
    let keys = settings.iter().fold(keys, |keys, (key, value)| keys.with(key, value.clone()));
    managed(Role::Work, &names.queue, *queue_type, topology.arguments.clone(), keys)
}

fn feeds(topology: &Topology) -> Vec<Feed> {
    let mut feeds: Vec<Feed> = Vec::new();
    for source in &topology.sources {
        let name = &source.exchange;
        let at = feeds.iter().position(|feed| feed.name == *name).unwrap_or_else(|| {
            feeds.push(Feed { name: name.clone(), exchange: None, bindings: Vec::new(), unroutable: None });
            feeds.len() - 1
        });
        let feed = &mut feeds[at];
        if let Some(type_) = source.type_ {
            feed.exchange = Some(Exchange::shared(name, type_));
        }
        if source.keep_unroutable {
            feed.unroutable = Some(unroutable(name));
        }
        for binding in source_bindings(source, &topology.names) {
            if !feed.bindings.contains(&binding) {
                feed.bindings.push(binding);
            }
        }
    }
    feeds
}

fn source_bindings(source: &Source, names: &Names) -> impl Iterator<Item = Binding> {
    let (to, destination_type) =
        if source.retries { (names.retry(), Destination::Exchange) } else { (names.queue.clone(), Destination::Queue) };
    let from = &source.exchange;
    let bindings = match &source.filter {
        Filter::Everything => vec![Binding::by_key(from, &to, "")],
        Filter::Keys(keys) => keys.iter().map(|key| Binding::by_key(from, &to, key)).collect(),
        Filter::Headers(mode, headers) => vec![Binding::by_headers(from, &to, mode, headers.clone())],
    };
    bindings.into_iter().map(move |binding| Binding { destination_type, ..binding })
}

fn unroutable(source: &str) -> Unroutable {
    let name = format!("{source}.unroutable");
    let alternate = Table::default().with(ALTERNATE_EXCHANGE, name.as_str());
    let keys = Table::default().with(DELIVERY_LIMIT, rules::MAX_DELIVERY_LIMIT).with(OVERFLOW, "reject-publish");
    Unroutable {
        queue: side_queue(Role::Unroutable, &name, keys),
        exchange: Exchange::shared(&name, ExchangeType::Fanout),
        binding: Binding::by_key(&name, &name, ""),
        policy: Policy::ours(Names::exchange_policy(source), exact_pattern(source), "exchanges".into(), alternate),
    }
}
