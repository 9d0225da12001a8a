//! A worker on the model broker, with a paused clock.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{management::Management, writer::SLICE, *};
use crate::{
    api::{Problem, Reason},
    broker::{BrokerError, Facts},
    topology::{
        tests::{model::Model, owner, topology},
        *,
    },
};

const SECOND: Duration = Duration::from_secs(1);

type Hook = Box<dyn FnMut(&mut Model, &Step) -> Result<(), Problem> + Send>;

/// Each policy write takes a second, and all else a millisecond.
#[derive(Clone, Default)]
struct SlowBroker(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    model: Model,
    reads: Vec<Instant>,
    writes: Vec<(Instant, Step)>,
    after_write: Option<Hook>,
}

impl Management for SlowBroker {
    async fn facts(&self, _: Option<&Facts>) -> Result<Facts, Problem> {
        Ok(Facts { version: self.state().model.version, cluster_name: "mq".into() })
    }

    async fn observe(&self, version: Version, _: bool) -> Result<Snapshot, Problem> {
        sleep(Duration::from_millis(1)).await;
        let mut state = self.state();
        state.reads.push(Instant::now());
        Ok(Model { version, ..state.model.clone() }.snapshot())
    }

    async fn apply(&self, step: &Step) -> Result<Vec<Peeked>, BrokerError> {
        self.state().writes.push((Instant::now(), step.clone()));
        sleep(if step.writes_policy() { SECOND } else { Duration::from_millis(1) }).await;
        let State { model, after_write, .. } = &mut *self.state();
        let seen = model.try_apply(step).map_err(|why| Reason::BrokerError.because(why))?;
        after_write.as_mut().map_or(Ok(()), |hook| hook(model, step))?;
        Ok(seen)
    }
}

impl SlowBroker {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn worker(&self) -> Worker {
        Worker::spawn(self.clone(), "/", Arc::default(), Arc::default())
    }

    /// Builds the topology, and forgets that.
    async fn with(spec: Value) -> (Self, Worker) {
        let broker = Self::default();
        let worker = broker.worker();
        worker.run(request(spec, Occasion::First), History::default()).await;
        broker.state().writes.clear();
        (broker, worker)
    }

    fn first_write(&self, wanted: impl Fn(&Step) -> bool) -> Instant {
        self.state().writes.iter().find(|(_, step)| wanted(step)).expect("such a write").0
    }
}

#[derive(Default)]
struct Sender {
    is_outdated: AtomicBool,
}

impl Requester for Sender {
    fn is_current(&self) -> bool {
        !self.is_outdated.load(Relaxed)
    }

    fn presence(&self, _: &Claim) -> Presence {
        Presence::Present
    }
}

fn request(spec: Value, occasion: Occasion) -> Request {
    let topology = topology(spec);
    Request {
        claim: Claim { owner: owner(&topology.names.queue), names: topology.names.clone() },
        goal: Goal::Converge(topology, Terms { removes: false, repair_time: SECOND }),
        occasion,
        created: None,
        requester: Arc::new(Sender::default()),
    }
}

/// Each has six policies.
fn bulk(worker: &Worker, count: usize) -> impl Future<Output = Vec<Finished>> {
    let new = |i| request(json!({"queue": {"name": format!("new{i:02}")}}), Occasion::First);
    join_all((0..count).map(move |i| worker.run(new(i), History::default())))
}

fn is_ready(finished: &Finished) -> bool {
    matches!(&finished.result, Some(Ok(Verdict::Checked(findings))) if findings.problem.is_none())
}

fn problem(finished: Finished) -> Problem {
    match finished.result {
        Some(Err(problem) | Ok(Verdict::Checked(Findings { problem: Some(problem), .. }))) => problem,
        other => panic!("{other:?}"),
    }
}

fn declares_queue(step: &Step) -> bool {
    matches!(step, Step::DeclareQueue(_))
}

#[tokio::test(start_paused = true)]
async fn jobs_share_their_snapshots_and_every_policy_comes_before_any_queue() {
    let broker = SlowBroker::default();
    assert!(bulk(&broker.worker(), 5).await.iter().all(is_ready));
    let first_queue = broker.first_write(declares_queue);
    let State { reads, writes, .. } = &*broker.state();
    assert!(writes.iter().all(|(at, step)| !step.writes_policy() || *at < first_queue));
    assert_eq!(reads.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn policies_keep_queues_waiting_for_one_slice_at_most() {
    let (broker, began) = (SlowBroker::default(), Instant::now());
    assert!(bulk(&broker.worker(), 25).await.iter().all(is_ready));
    let waited = broker.first_write(declares_queue) - began;
    assert!(waited >= SLICE && waited < SLICE + SECOND * 7, "{waited:?}");
}

#[tokio::test(start_paused = true)]
async fn a_repair_goes_ahead_of_a_bulk_apply_that_is_under_way() {
    let (broker, worker) = SlowBroker::with(json!({})).await;
    let repair = async {
        sleep(SECOND * 8).await;
        broker.state().model.apply(&Step::DeletePolicy("retrytopology.orders".into()));
        let asked = Instant::now();
        assert!(is_ready(&worker.run(request(json!({}), Occasion::Resync), History::default()).await));
        asked
    };
    let (created, asked) = tokio::join!(bulk(&worker, 9), repair);
    let repaired = broker.first_write(|step| matches!(step, Step::PutPolicy(it) if it.name == "retrytopology.orders"));
    assert!(repaired - asked <= SECOND * 6 && created.iter().all(is_ready), "{:?}", repaired - asked);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_outdated_while_it_waits_writes_nothing() {
    let (broker, worker) = SlowBroker::with(json!({})).await;
    let sender = Arc::new(Sender::default());
    let waiting = Request { requester: sender.clone(), ..request(json!({"queue": {"name": "z"}}), Occasion::First) };
    let suspend = async {
        sleep(SECOND * 3).await;
        sender.is_outdated.store(true, Relaxed);
    };
    let (_, finished, ()) = tokio::join!(bulk(&worker, 2), worker.run(waiting, History::default()), suspend);
    assert!(finished.result.is_none() && finished.journal.changes.is_empty());
    assert!(broker.state().writes.iter().all(|(_, step)| !step.to_string().contains('z')));
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_undone_again_and_again_ends_the_job() {
    let (broker, worker) = SlowBroker::with(json!({})).await;
    let undo = Step::DeleteExchange("orders.replay".into());
    broker.state().model.apply(&undo);
    broker.state().after_write = Some(Box::new(move |model, step| {
        if let Step::Bind(_) = step {
            model.apply(&undo);
        }
        Ok(())
    }));
    let finished = worker.run(request(json!({}), Occasion::Resync), History::default()).await;
    assert!(problem(finished).message.contains("create exchange \"orders.replay\", after doing so"));
    assert_eq!(broker.state().writes.len(), 4 * 2);
}

#[tokio::test(start_paused = true)]
async fn a_failure_earns_one_fresh_look_and_an_outage_none() {
    for (reason, tries) in [(Reason::BrokerRefused, 2), (Reason::BrokerUnreachable, 1)] {
        let (broker, worker) = SlowBroker::with(json!({})).await;
        broker.state().after_write = Some(Box::new(move |model, _| {
            model.listing.policies.retain(|policy| policy.name != "retrytopology.orders");
            Err(reason.because("No."))
        }));
        let finished =
            worker.run(request(json!({"queue": {"maxLength": 5}}), Occasion::Edit), History::default()).await;
        assert_eq!((problem(finished), broker.state().writes.len()), (reason.because("No."), tries));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_an_older_node_refuses_is_left_out() {
    let broker = SlowBroker::default();
    broker.state().model.version = Version::DELAYED_RETRY;
    broker.state().after_write = Some(Box::new(|model, _| {
        let unknown = model.listing.policies.pop_if(|policy| policy.definition.get("delayed-retry-type").is_some());
        unknown.map_or(Ok(()), |_| Err(Reason::BrokerRefused.because("delayed-retry-type is not recognised")))
    }));
    assert!(bulk(&broker.worker(), 1).await.iter().all(is_ready));
}

#[tokio::test(start_paused = true)]
async fn a_proof_of_emptiness_that_has_waited_for_other_writes_is_taken_again() {
    let (broker, worker) = SlowBroker::with(json!({"retry": {"delays": ["1s", "1s"]}})).await;
    let (shorter, other) = (json!({"retry": {"delays": ["1s"]}}), json!({"queue": {"name": "other"}}));
    worker.run(request(other.clone(), Occasion::First), History::default()).await;
    let history = worker.run(request(shorter.clone(), Occasion::Edit), History::default()).await.history;
    sleep(SECOND * 20).await;

    // The repair goes first, and takes five seconds.
    broker.state().model.listing.policies.retain(|policy| !policy.name.starts_with("retrytopology.other"));
    tokio::join!(
        worker.run(request(shorter, Occasion::Edit), history),
        worker.run(request(other, Occasion::Resync), History::default())
    );
    let deleted = broker.first_write(|step| matches!(step, Step::DeleteEmptyQueue(_)));
    let read = *broker.state().reads.iter().rfind(|read| **read <= deleted).unwrap();
    assert!(deleted - read < PROOF_LIFE, "{:?}", deleted - read);
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_is_refused_keeps_no_binding_from_its_repair_and_no_message_from_its_count() {
    let spec = |queue: Value| json!({"queue": queue, "bindings": [{"exchange": "shop", "type": "fanout"}]});
    let (broker, worker) = SlowBroker::with(spec(json!({}))).await;
    let policies = broker.state().model.listing.policies.clone();
    broker.state().model.listing.bindings.retain(|state| state.binding.source != "shop");
    broker.state().model.put("orders.parked", 7);
    broker.state().after_write = Some(Box::new(move |model, step| {
        model.listing.policies.clone_from(&policies);
        if step.writes_policy() { Err(Reason::BrokerRefused.because("No.")) } else { Ok(()) }
    }));
    let finished =
        worker.run(request(spec(json!({"extraPolicy": {"odd": 1}})), Occasion::Edit), History::default()).await;
    let Some(Ok(Verdict::Checked(findings))) = finished.result else { panic!("{:?}", finished.result) };
    assert_eq!((findings.problem, findings.counts.parked), (Some(Reason::BrokerRefused.because("No.")), Some(7)));
    assert_eq!(broker.state().model.route("shop", "", &Table::default()).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_successor_does_not_build_under_policies_that_a_removal_is_about_to_delete() {
    let (broker, worker) = SlowBroker::with(json!({})).await;
    let deletion = Deletion { only_if_empty: false, topology: None, called_off: None };
    let removal =
        worker.run(Request { goal: Goal::Remove(deletion), ..request(json!({}), Occasion::Edit) }, History::default());
    let successor = async {
        let mut request = request(json!({}), Occasion::First);
        request.claim.owner = owner("heir");
        // It arrives in the round in which the queues go.
        sleep(Duration::from_millis(42)).await;
        worker.run(request, History::default()).await
    };
    let (_, successor) = tokio::join!(removal, successor);
    assert!(successor.journal.changes.is_empty() && broker.state().model.listing.policies.is_empty());
}
