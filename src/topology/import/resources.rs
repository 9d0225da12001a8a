//! Choosing the queues to import, and putting each one's resource together.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    Draft, Vhost, bindings,
    naming::{ResourceNames, other_parking_name},
    queue,
    retries::{Retries, is_way_back},
    wiring::{Kind, Wiring},
};
use crate::{
    api::{ConnectionSpec, Problem, RetryTopologySpec},
    topology::{FieldError, Owner, QueueState, Role, Topology, hazards, render, validate},
};

#[derive(Debug, Default)]
pub struct Import {
    pub resources: Vec<Draft>,
    /// What holds for them all, and each queue that got no resource.
    pub notes: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ImportError {
    #[error("{0}")]
    Broker(Problem),
    #[error("vhost {vhost:?} has no queue {queue:?}; check the name and --vhost, or name no queue to import all")]
    NoSuchQueue { vhost: String, queue: String },
    #[error("queue {queue:?} cannot be imported: {why}")]
    Refused { queue: String, why: String },
}

/// A resource for each of `queues`, or for every work queue if that is empty.
pub fn import(vhost: &Vhost, connection: &ConnectionSpec, queues: &[String]) -> Result<Import, ImportError> {
    let snapshot = &vhost.snapshot;
    if let Some(problem) = &snapshot.unlisted_bindings {
        return Err(ImportError::Broker(problem.clone()));
    }
    if let Some(queue) = queues.iter().find(|queue| snapshot.queue(queue).is_none()) {
        return Err(ImportError::NoSuchQueue { vhost: vhost.name.clone(), queue: queue.clone() });
    }
    let named: HashSet<&str> = queues.iter().map(String::as_str).collect();
    let wiring = Wiring::read(snapshot, &named);
    let mut importer = Importer::new(vhost, connection, &wiring);
    let mut import = Import { resources: Vec::new(), notes: vhost.notes.clone() };
    let mut left_out: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    // By name, so that a queue comes before any whose name starts with its own.
    let states = wiring.nodes.keys().filter_map(|name| snapshot.queue(name));
    for state in states.filter(|state| named.is_empty() || named.contains(state.name.as_str())) {
        let is_named = !named.is_empty();
        match importer.resource(state, is_named) {
            Ok(draft) => import.resources.push(draft),
            Err(why) if is_named => return Err(ImportError::Refused { queue: state.name.clone(), why }),
            Err(why) => left_out.entry(why).or_default().push(&state.name),
        }
    }
    for (why, queues) in left_out {
        import.notes.push(format!("Left out, as {why}:"));
        import.notes.extend(queues.iter().map(|queue| format!("  {queue:?}")));
    }
    Ok(import)
}

fn no_spec(error: FieldError) -> String {
    format!("no spec can describe it ({error})")
}

struct Importer<'a> {
    vhost: &'a Vhost,
    connection: &'a ConnectionSpec,
    wiring: &'a Wiring<'a>,
    retries: Retries<'a>,
    resource_names: ResourceNames,
    /// The queues that topologies on the broker have, or may grow.
    owners: HashMap<String, &'a Owner>,
    /// The same, with those of the resources so far.
    reserved: HashSet<String>,
}

impl<'a> Importer<'a> {
    fn new(vhost: &'a Vhost, connection: &'a ConnectionSpec, wiring: &'a Wiring<'a>) -> Self {
        let mut owners = HashMap::new();
        for claim in vhost.snapshot.claims() {
            owners.extend(claim.names.queues().chain([claim.names.unjam()]).map(|queue| (queue, &claim.owner)));
        }
        let (retries, resource_names) = (Retries::find(wiring), ResourceNames::new(&vhost.snapshot));
        Self { vhost, connection, wiring, retries, resource_names, reserved: owners.keys().cloned().collect(), owners }
    }

    /// Fails with why the queue gets none.
    fn resource(&mut self, state: &QueueState, is_named: bool) -> Result<Draft, String> {
        self.check(state, is_named)?;
        let mut draft = self.start(&state.name)?;
        queue::fill(&mut draft, state, self.vhost);
        draft.notes.extend(self.vhost.queue_notes.get(&state.name).cloned());
        self.retries.fill(&mut draft);
        self.bind(&mut draft, &state.name);
        let topology = validate(&draft.name, &draft.spec).map_err(no_spec)?;
        self.note_conflicts(&mut draft, &topology);
        self.reserved.extend(topology.names.queues().filter(|name| self.vhost.snapshot.queue(name).is_some()));
        self.reserved.insert(topology.names.parked);
        Ok(draft)
    }

    fn check(&self, state: &QueueState, is_named: bool) -> Result<(), String> {
        const OVERRULE: &str = "name it to import it all the same";
        if let Some(owner) = self.owners.get(&state.name) {
            return Err(format!("it belongs to RetryTopology {owner}"));
        }
        // Such as the holding queue of a migration, or a ladder that `render` built.
        if state.policy.as_ref().is_some_and(|policy| policy.starts_with("retrytopology")) {
            return Err("it is under a policy that retry-topology wrote".into());
        }
        Err(match self.wiring.nodes[state.name.as_str()].kind {
            _ if !state.is_running() => "it is not running, so the broker does not say which policy it is under".into(),
            _ if !["classic", "quorum"].contains(&state.type_.as_str()) => {
                format!("its type is {:?}, and only classic and quorum queues dead-letter", state.type_)
            }
            _ if state.exclusive => "it is exclusive to one connection".into(),
            Kind::Wait => format!("it looks like a wait queue ({OVERRULE})"),
            Kind::DeadLetters => format!("it looks like a dead-letter queue ({OVERRULE})"),
            Kind::Work if state.auto_delete && !is_named => format!("it goes with its last consumer ({OVERRULE})"),
            Kind::Work if self.reserved.contains(&state.name) => {
                "another resource needs its name for a wait queue".into()
            }
            Kind::Work => return Ok(()),
        })
    }

    fn start(&self, queue: &str) -> Result<Draft, String> {
        let name = self.resource_names.of(queue);
        let mut spec = RetryTopologySpec::new(self.connection.clone(), self.vhost.name.clone());
        spec.queue.name = (name != queue).then(|| queue.into());
        let mut draft = Draft { name, spec, notes: Vec::new() };
        let (snapshot, parked) = (&self.vhost.snapshot, draft.names().parked);
        // The old queue may have other settings, consumers or sources. Its messages can be moved.
        if snapshot.queue(&parked).is_some() || self.reserved.contains(&parked) {
            let other = other_parking_name(queue, snapshot, &self.reserved);
            draft.spec.parking.name = Some(other.ok_or("every usual name for its parking queue is taken")?);
            draft.note(format!("The name {parked:?} is taken, so the parking queue has another."));
        }
        validate(&draft.name, &draft.spec).map_err(no_spec)?;
        Ok(draft)
    }

    fn bind(&self, draft: &mut Draft, queue: &str) {
        let all = self.wiring.bindings_to(queue);
        let (mut ways_back, mut feeds): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| is_way_back(it, self.wiring));
        if feeds.is_empty() {
            feeds.append(&mut ways_back);
        }
        for binding in ways_back {
            draft.note(format!(
                "The binding from {:?} only brings old retries back, so it is left out.",
                binding.source
            ));
        }
        let (specs, notes) = bindings::express(draft, &self.vhost.snapshot, feeds.into_iter());
        draft.spec.bindings = specs;
        draft.notes.extend(notes);
    }

    /// What no spec can get round.
    fn note_conflicts(&self, draft: &mut Draft, topology: &Topology) {
        let (snapshot, queue) = (&self.vhost.snapshot, topology.names.queue.as_str());
        let desired = render(topology, snapshot.version);
        for name in desired.exchanges.iter().map(|it| &it.name).filter(|name| snapshot.exchange(name).is_some()) {
            draft.note(format!("`kubectl retry migrate` must replace exchange {name:?}. Stop declaring it."));
            let own = usize::from(self.wiring.nodes[queue].dead_letter_exchange.as_ref() == Some(name));
            if self.wiring.dead_letter_exchanges.get(name).is_some_and(|queues| *queues > own) {
                draft.note(format!("Other queues dead-letter to {name:?}, and must stop doing so first."));
            }
        }
        // A definitions file has no namespace to put in advice.
        let owner = Owner { namespace: "NAMESPACE".into(), name: draft.name.clone() };
        for managed in &desired.queues {
            let name = &managed.queue.name;
            if matches!(managed.role, Role::Wait { .. }) && snapshot.queue(name).is_some() {
                draft.note(format!("`kubectl retry migrate` must replace queue {name:?}. Stop declaring it."));
            } else {
                let hazards = hazards::of_queue(managed, topology, snapshot);
                draft.notes.extend(hazards.iter().map(|hazard| hazard.problem(&owner).to_string()));
            }
        }
    }
}
