//! What to do next for one resource, given a new reading and what earlier ones showed.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Claim, Counts, Deletion, Obstacle, Owner, Peeked, Phase, Plan, Presence, Purpose, Reading, Removed, Role, Safety,
    Standing, Step, Steps, Terms, Topology,
    counts::LAG,
    emptiness::EmptyQueues,
    held::HeldLetters,
    objects::MESSAGE_TTL,
    plan::{Known, plan_with},
    removal::{self, Removal},
    requeues::{Requeues, requeue_warning},
    standing,
    succession::Succession,
    unblock::Unblocking,
    unjam::Unjamming,
};
use crate::api::Problem;

/// How long a reading stands as proof that a queue may be deleted, or its messages rejected.
pub const PROOF_LIFE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum Goal {
    Converge(Topology, Terms),
    /// The spec is invalid, for this reason, so the topology is only counted.
    Count(Problem),
    Remove(Deletion),
}

#[derive(Debug)]
pub enum Decision {
    Apply(Work),
    Done(Verdict),
}

#[derive(Debug, Default)]
pub struct Work {
    pub steps: Steps,
    pub purpose: Purpose,
    pub notices: Vec<String>,
    /// If the steps are a repair, why messages may have been lost before it.
    pub losses: Vec<String>,
    /// Whether the steps touch queues that no claim of this resource covers, before or after them.
    pub needs_reservation: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Checked(Findings),
    Removed(Removed),
}

/// What a step that failed means.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    Error,
    /// It shows something about the topology, and the pass goes on.
    Finding,
}

/// The state of a topology that needs no more steps.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// What keeps it from being Ready.
    pub problem: Option<Problem>,
    /// Whether the spec has been carried out, but perhaps for the bindings of a source that cannot be used.
    pub is_applied: bool,
    pub lacks_sources: bool,
    pub warnings: Vec<String>,
    pub draining: Vec<String>,
    pub counts: Counts,
    pub holds_dead_letters: bool,
    pub has_requeue_loop: bool,
    /// The resource that has, or had, the queues that this one asks for.
    pub blocked_by: Option<Owner>,
}

/// What earlier readings showed of one resource. Losing it, as a restart does, only makes the operator wait longer.
#[derive(Debug, Default)]
pub struct History {
    succession: Succession,
    empty: EmptyQueues,
    held: HeldLetters,
    unjamming: Unjamming,
    /// By the name of the wait queue.
    unblocking: BTreeMap<String, Unblocking>,
    requeues: Requeues,
    /// When the counts will show whether dead letters were held while a route was missing.
    wake_at: Option<Instant>,
    /// The step that this pass has given up on, and why.
    failure: Option<(Step, Problem)>,
    removal: Removal,
}

impl History {
    /// Begins from the two findings that must outlast a restart.
    pub fn resume(blocked_by: Option<Claim>, holds_dead_letters: bool) -> Self {
        let mut history = Self::default();
        (history.succession.former, history.held.are_stuck) = (blocked_by, holds_dead_letters);
        history
    }

    /// `presence` says whether the resource behind a claim still exists.
    pub fn decide(
        &mut self,
        goal: &Goal,
        claim: &Claim,
        presence: impl Fn(&Claim) -> Presence,
        reading: Reading,
    ) -> Decision {
        let standing = standing(claim, reading.snapshot, &presence);
        match goal {
            Goal::Converge(topology, terms) => {
                let standing = self.succession.judge(&claim.owner, standing, *terms, presence, reading.ended);
                self.converge(topology, &claim.owner, &standing, reading)
            }
            Goal::Count(problem) => {
                let findings = self.findings(claim, &standing, reading);
                Decision::Done(Verdict::Checked(Findings { problem: Some(problem.clone()), ..findings }))
            }
            Goal::Remove(deletion) => match self.removal.next(deletion, claim, &standing, reading) {
                removal::Next::Apply(steps) => {
                    Decision::Apply(Work { steps, needs_reservation: true, ..Work::default() })
                }
                removal::Next::Done(removed) => Decision::Done(Verdict::Removed(removed)),
            },
        }
    }

    fn converge(&mut self, topology: &Topology, owner: &Owner, standing: &Standing, reading: Reading) -> Decision {
        let (names, is_ours) = (&topology.names, *standing == Standing::Ours);
        if is_ours {
            self.held.update(names, reading);
            self.requeues.update(topology, reading);
        }
        let mut plan = self.plan(topology, owner, standing, reading);
        if is_ours {
            self.note_gaps(&plan, reading);
        }
        if plan.steps.is_empty() && is_ours {
            (plan.steps, plan.purpose) = (self.unstick(topology, &plan, reading), Purpose::Unstick);
        }
        if !plan.steps.is_empty() {
            let Plan { steps, purpose, notices, losses, .. } = plan;
            return Decision::Apply(Work { steps, purpose, notices, losses, needs_reservation: !is_ours });
        }

        let mut findings = self.findings(&Claim { owner: owner.clone(), names: names.clone() }, standing, reading);
        findings.warnings.extend(plan.warnings);
        Decision::Done(Verdict::Checked(Findings {
            problem: Obstacle::together(&plan.obstacles, owner).or_else(|| self.held.problem(names, reading.snapshot)),
            is_applied: !plan.is_refused,
            lacks_sources: plan
                .obstacles
                .iter()
                .any(|it| matches!(it, Obstacle::Source { .. } | Obstacle::SecondRoute(_))),
            draining: plan.draining,
            ..findings
        }))
    }

    fn plan(&mut self, topology: &Topology, owner: &Owner, standing: &Standing, reading: Reading) -> Plan {
        let Self { empty, held, unjamming, failure, .. } = self;
        empty.begin_reading();
        let mut plan = |detour: Option<_>| {
            let mut has_drained = |queue: &str| empty.is_proven_empty(queue, reading);
            plan_with(
                topology,
                owner,
                standing,
                reading.snapshot,
                Known { detour, failure: failure.as_ref(), has_drained: &mut has_drained },
            )
        };
        let detour = unjamming.detour(&topology.names, held, reading);
        let first = plan(detour.clone());
        let may_begin = detour.is_none() && first.is_sound && first.steps.is_empty();
        match may_begin.then(|| unjamming.begin(&topology.names, held, reading)).flatten() {
            Some(detour) => plan(Some(detour)),
            None => first,
        }
    }

    /// Messages can be stuck once a missing policy or route is back.
    fn note_gaps(&mut self, plan: &Plan, reading: Reading) {
        let waits = || plan.queues.iter().filter(|managed| matches!(managed.role, Role::Wait { .. }));
        self.unblocking.retain(|queue, _| waits().any(|managed| managed.queue.name == *queue));
        for managed in waits() {
            let state = reading.snapshot.queue(&managed.queue.name).filter(|state| state.is_running());
            if state.is_some_and(|state| state.policy.as_ref() != Some(&managed.policy.name)) {
                self.unblocking.entry(managed.queue.name.clone()).or_default().suspect();
            }
        }
        if plan.purpose != Purpose::Unstick && plan.steps.iter().any(Step::declares) {
            self.wake_at = Some(reading.ended + LAG * 2);
        }
    }

    /// The steps for messages that are stuck in a ladder that is whole.
    fn unstick(&mut self, topology: &Topology, plan: &Plan, reading: Reading) -> Steps {
        let (names, snapshot, mut steps) = (&topology.names, reading.snapshot, Steps::default());
        let may_wake = !plan.is_refused && self.wake_at.take_if(|wake_at| reading.began >= *wake_at).is_some();
        for managed in &plan.queues {
            let queue = &managed.queue.name;
            let Some(depth) = snapshot.depth(queue) else { continue };
            if may_wake && depth.held > 0 {
                steps.add(Phase::WorkPolicy, Step::RefreshPolicy(managed.policy.clone()));
            }
            if let Role::Wait { .. } = managed.role
                && let Some(delay) = snapshot.settings(queue).number(MESSAGE_TTL).map(Duration::from_millis)
                && (depth.ready > 0 || self.unblocking.contains_key(queue))
                && (Safety { names, snapshot }).may_release(queue).is_ok()
            {
                let unblocking = self.unblocking.entry(queue.clone()).or_default();
                steps.extend(Phase::Messages, unblocking.first_step(queue, delay, depth.ready, reading.began));
            }
        }
        steps.extend(Phase::Messages, self.unjamming.first_step(names, reading));
        steps
    }

    fn findings(&self, claim: &Claim, standing: &Standing, reading: Reading) -> Findings {
        let blocked_by = self.succession.former.as_ref().map(|former| former.owner.clone());
        if *standing != Standing::Ours {
            return Findings { blocked_by, ..Findings::default() };
        }
        let failures = self.unblocking.iter().filter_map(|(queue, it)| Some((queue, it.failure.as_ref()?)));
        let failures = failures.map(|(queue, why)| {
            format!(
                "Wait queue {queue:?} may be blocked by a message that never expires, and could not be checked. If \
                 its retries are late, run `kubectl retry flush {}`. {why}",
                claim.owner.name
            )
        });
        Findings {
            warnings: self
                .requeues
                .is_loop()
                .then(|| requeue_warning(&claim.names))
                .into_iter()
                .chain(failures)
                .collect(),
            counts: Counts::of(&claim.names, reading.snapshot),
            holds_dead_letters: self.held.are_stuck,
            has_requeue_loop: self.requeues.is_loop(),
            ..Findings::default()
        }
    }

    /// Takes the messages that a step looked at or released, and gives the step that must follow at once, if any.
    /// `read_at` is when the reading behind the steps ended.
    pub fn step_done(&mut self, step: &Step, messages: &[Peeked], read_at: Instant, now: Instant) -> Option<Step> {
        let may_go_on = now < read_at + PROOF_LIFE;
        match step {
            Step::Look(queue, _) | Step::Release(queue, _) => match self.unblocking.get_mut(queue) {
                Some(unblocking) => unblocking.next_step(queue, messages, may_go_on, now),
                None => self.unjamming.next_step(step, messages, may_go_on, now),
            },
            // A message may have come just ahead of the cut.
            Step::Unbind(_) => {
                self.removal.forget_proof();
                None
            }
            _ => None,
        }
    }

    /// `found_message` is whether the step expected an empty queue, and came upon a message.
    pub fn step_failed(&mut self, goal: &Goal, step: &Step, why: String, found_message: bool) -> Failure {
        self.forget_proofs();
        if let Step::Look(queue, _) | Step::Release(queue, _) = step
            && let Some(unblocking) = self.unblocking.get_mut(queue)
        {
            unblocking.fail(why);
        } else if found_message && matches!(goal, Goal::Remove(_)) {
            self.removal.keep(why);
        } else {
            return Failure::Error;
        }
        Failure::Finding
    }

    /// Makes the failure an obstacle for the rest of this pass, so that the topology is still protected and counted.
    /// False if that cannot help, and the pass must end.
    pub fn give_up_on(&mut self, goal: &Goal, step: Step, problem: Problem) -> bool {
        matches!(goal, Goal::Converge(..)) && self.failure.replace((step, problem)).is_none()
    }

    pub fn end_pass(&mut self, was_completed: bool) {
        self.failure = None;
        if !was_completed {
            self.forget_proofs();
        }
    }

    pub fn has_begun_removal(&self) -> bool {
        self.removal.has_begun()
    }

    /// A proof of emptiness needs an unbroken run of readings.
    fn forget_proofs(&mut self) {
        self.empty = EmptyQueues::default();
        self.removal.forget_proof();
    }

    /// When the next reading should be taken, if something is waiting for one.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let single = [self.succession.due(), self.unjamming.due(), self.wake_at].into_iter().flatten();
        let unblocking = self.unblocking.values().filter_map(Unblocking::due);
        single.chain(unblocking).chain(self.empty.due()).chain(self.held.due()).filter(|due| *due > now).min()
    }
}
