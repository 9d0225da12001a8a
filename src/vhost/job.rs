//! One resource's work on the broker, from its arrival at a worker until it needs no more steps.

use std::{sync::Arc, time::Duration};

use tokio::{sync::oneshot, time::Instant};
use tracing::debug;

use super::{
    Journal,
    reservations::{Reservation, Site},
};
use crate::{
    api::{Problem, Reason},
    broker::BrokerError,
    topology::{
        Claim, Decision, Failure, Goal, History, PROOF_LIFE, Peeked, Phase, Presence, Purpose, Reading, Step, Steps,
        Verdict,
    },
};

/// A step that is still needed after this many tries is being undone by somebody.
const MAX_REPEATS: usize = 4;
/// A refusal often means that the snapshot was out of date, so one earns a fresh look.
const MAX_FAILURES: u32 = 2;
const MAX_STEPS_BEFORE_DELETION: Duration = Duration::from_secs(8);

pub struct Request {
    pub claim: Claim,
    pub goal: Goal,
    pub occasion: Occasion,
    /// Of two resources that want one queue, the older gets it.
    pub created: Option<jiff::Timestamp>,
    pub requester: Arc<dyn Requester>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// No spec of this resource has been carried out yet.
    First,
    /// The spec was edited, or the resource deleted.
    Edit,
    /// Somebody asked for a check of a spec that is in place.
    Asked,
    Resync,
}

/// What only the sender of a request can know, and what can change while the request waits.
pub trait Requester: Send + Sync {
    /// False once the resource or its connection has changed.
    fn is_current(&self) -> bool;

    fn presence(&self, claim: &Claim) -> Presence;
}

pub struct Finished {
    pub history: History,
    pub journal: Journal,
    /// `None` if the request was dropped, as it was no longer current.
    pub result: Option<Result<Verdict, Problem>>,
}

/// Whose steps go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Urgency {
    Repair,
    Edit,
    NewTopology,
}

pub(super) struct Job {
    pub request: Request,
    pub arrived: Instant,
    /// What is left of the current plan.
    pub steps: Steps,
    pub urgency: Urgency,
    purpose: Purpose,
    /// When the reading behind the plan ended.
    read_at: Instant,
    history: History,
    journal: Journal,
    reservation: Option<Reservation>,
    failures: u32,
    last_failure: Option<(Step, Problem)>,
    reply: oneshot::Sender<Finished>,
}

impl Job {
    pub fn new(request: Request, history: History, reply: oneshot::Sender<Finished>) -> Self {
        Self {
            request,
            arrived: Instant::now(),
            steps: Steps::default(),
            urgency: Urgency::Edit,
            purpose: Purpose::default(),
            read_at: Instant::now(),
            history,
            journal: Journal::default(),
            reservation: None,
            failures: 0,
            last_failure: None,
            reply,
        }
    }

    pub fn is_current(&self) -> bool {
        self.request.requester.is_current()
    }

    /// Sets `steps`, or gives the result that ends the job.
    pub fn decide(&mut self, reading: Reading, site: &Site) -> Result<Option<Verdict>, Problem> {
        let Request { claim, goal, requester, occasion, .. } = &self.request;
        // A removal must cut the routes into the queues, and see that they are cut.
        if let (Goal::Remove(_), Some(problem)) = (goal, &reading.snapshot.unlisted_bindings) {
            return Err(problem.clone());
        }
        let work = match self.history.decide(goal, claim, |claim| requester.presence(claim), reading) {
            Decision::Done(verdict) => return Ok(Some(verdict)),
            Decision::Apply(work) => work,
        };
        let has_failed_enough = self.failures >= MAX_FAILURES;
        if let Some((step, problem)) =
            self.last_failure.take().filter(|_| has_failed_enough).or_else(|| self.undone(&work.steps))
        {
            return if self.history.give_up_on(goal, step, problem.clone()) {
                self.decide(reading, site)
            } else {
                Err(problem)
            };
        }
        if work.needs_reservation && self.reservation.is_none() {
            self.reservation = Some(site.reserve(claim, reading.began.into())?);
        }
        self.journal.notices.extend(work.notices);
        self.journal.losses.extend(work.losses);
        (self.steps, self.purpose, self.read_at) = (work.steps, work.purpose, reading.ended.into());
        self.urgency = match occasion {
            _ if work.needs_reservation && self.declares_queues() => Urgency::NewTopology,
            Occasion::Asked | Occasion::Resync if work.purpose != Purpose::Upgrade => Urgency::Repair,
            _ => Urgency::Edit,
        };
        Ok(None)
    }

    fn undone(&self, steps: &Steps) -> Option<(Step, Problem)> {
        let step = steps.iter().find(|step| self.journal.times_done(step) >= MAX_REPEATS)?;
        let message = format!(
            "We still have to {step}, after doing so again and again. Find what else is changing it, or a key in \
             queue.extraPolicy that makes the broker skip the policy."
        );
        Some((step.clone(), Reason::BrokerError.because(message)))
    }

    pub fn declares_queues(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::DeclareQueue(_)))
    }

    /// Whether steps rest on a reading that is now too old, as a consumer may have come or a policy gone.
    pub fn has_stale_proof(&self) -> bool {
        let needs_proof = |step: &Step| matches!(step, Step::DeleteEmptyQueue(_) | Step::Look(..) | Step::Release(..));
        self.read_at.elapsed() >= PROOF_LIFE && self.steps.iter().any(needs_proof)
    }

    /// Fails the next deletion of a queue if the steps before it took so long that its proof means little.
    pub fn check_proof_before(&self, step: &Step) -> Result<(), BrokerError> {
        if matches!(step, Step::DeleteEmptyQueue(_)) && self.read_at.elapsed() >= PROOF_LIFE + MAX_STEPS_BEFORE_DELETION
        {
            return Err(Reason::BrokerError.because(format!("The broker answers too slowly to {step} safely.")).into());
        }
        Ok(())
    }

    /// Takes the results of one phase. After a failure, nothing more of the plan may run.
    pub fn phase_ended(&mut self, phase: Phase, results: Vec<(Step, Result<Vec<Peeked>, BrokerError>)>) {
        let (mut failure, mut has_failed) = (None, false);
        for (step, result) in results {
            debug!(resource = %self.request.claim.owner, %step, ok = result.is_ok(), "broker write");
            match result {
                Ok(messages) => {
                    self.journal.record(&step, phase, self.purpose, messages.len());
                    let next = self.history.step_done(&step, &messages, self.read_at.into(), Instant::now().into());
                    self.steps.extend(phase, next);
                }
                Err(error) => {
                    has_failed = true;
                    let found_message = matches!(error, BrokerError::NotEmpty(_));
                    if self.history.step_failed(&self.request.goal, &step, error.to_string(), found_message)
                        == Failure::Error
                    {
                        failure.get_or_insert((step, error.into()));
                    }
                }
            }
        }
        if has_failed && phase != Phase::Messages {
            self.steps = Steps::default();
        }
        if failure.is_some() {
            (self.failures, self.last_failure) = (self.failures + 1, failure);
        }
    }

    pub fn last_failure(&self) -> Option<&Problem> {
        self.last_failure.as_ref().map(|(_, problem)| problem)
    }

    pub fn finish(mut self, result: Option<Result<Verdict, Problem>>) {
        self.history.end_pass(matches!(result, Some(Ok(_))));
        // Nobody is waiting only during shutdown.
        let _ = self.reply.send(Finished { history: self.history, journal: self.journal, result });
    }
}
