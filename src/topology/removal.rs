//! What deleting a resource does on the broker.
//!
//! `DeleteIfEmpty` waits twice. First the queues must stay empty with their routes intact, so that a
//! topology in use is never disturbed. Then our routes are cut, and they must stay empty again.

use std::time::{Duration, Instant};

use super::{
    Claim, Obstacle, Reading, Standing, Steps, Teardown, Topology,
    emptiness::{EmptyQueues, SETTLE},
    plan,
    reading::Streak,
    teardown::Usage,
};
use crate::api::Problem;

/// How long, and in how many readings in a row, the broker may leave us without a count.
const UNKNOWN_LIMIT: (Duration, u32) = (Duration::from_secs(45), 5);
/// How often the queues may look unused with no proof, so that leaders that keep changing cannot hold the resource
/// for ever. A proof takes 16 readings at most. Time is no measure, as the vhost may be busy with others.
const MAX_UNPROVEN_READINGS: u32 = 60;

#[derive(Debug, Default)]
pub(super) struct Removal {
    stage: Stage,
    began: Option<Instant>,
    empty: EmptyQueues,
    unknown: Option<Streak>,
    unproven_readings: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    /// The routes are intact, and the queues must stay unused.
    #[default]
    Watching,
    /// Our routes in are cut, and the queues must stay unused again.
    CutOff,
    Deleting,
    /// The topology is made whole again, for this reason.
    Keeping(String),
}

#[derive(Debug, PartialEq)]
pub enum Removed {
    /// Nothing of ours is left.
    Wholly,
    /// `problem` is what keeps it from working.
    Kept {
        why: String,
        problem: Option<Problem>,
    },
    NotYet(Stage),
}

/// What a deleted resource asks for.
#[derive(Clone, Debug)]
pub struct Deletion {
    pub only_if_empty: bool,
    /// For putting back the routes of a topology that is kept. `None` if the spec is invalid.
    pub topology: Option<Topology>,
    /// Why the topology is to stay after all.
    pub called_off: Option<String>,
}

pub(super) enum Next {
    Apply(Steps),
    Done(Removed),
}

impl Removal {
    pub fn next(&mut self, deletion: &Deletion, claim: &Claim, standing: &Standing, reading: Reading) -> Next {
        if reading.snapshot.is_migrating(&claim.names) {
            let problem = Some(Obstacle::Migrating(claim.names.queue.clone()).problem(&claim.owner));
            return Next::Done(Removed::Kept { why: "it is being migrated".into(), problem });
        }
        self.began.get_or_insert(reading.began);
        self.empty.begin_reading();
        // With the work queue gone, there is nothing left to keep.
        let is_too_late = self.stage == Stage::Deleting && reading.snapshot.queue(&claim.names.queue).is_none();
        deletion.called_off.iter().filter(|_| !is_too_late).for_each(|why| self.keep(why.clone()));
        let teardown = Teardown::new(&claim.names, standing, reading.snapshot);
        if !self.is_keeping() && (!deletion.only_if_empty || teardown.queues().next().is_none()) {
            self.stage = Stage::Deleting;
            let steps = teardown.remove_with_messages();
            return if steps.is_empty() { Next::Done(Removed::Wholly) } else { Next::Apply(steps) };
        }
        let Some(topology) = &deletion.topology else {
            return Next::Done(Removed::Kept { why: "its spec is invalid".into(), problem: None });
        };
        if !self.is_keeping()
            && let Some(next) = self.advance(&teardown, reading)
        {
            return next;
        }

        // It is in use, or may be, so it must work.
        let plan = plan(topology, &claim.owner, standing, reading.snapshot);
        match &self.stage {
            _ if *standing == Standing::Ours && !plan.steps.is_empty() => Next::Apply(plan.steps),
            Stage::Keeping(why) => Next::Done(Removed::Kept {
                why: why.clone(),
                problem: Obstacle::together(&plan.obstacles, &claim.owner),
            }),
            stage => Next::Done(Removed::NotYet(stage.clone())),
        }
    }

    /// Updates the stage. `None` means that the topology must be whole for now.
    fn advance(&mut self, teardown: &Teardown, reading: Reading) -> Option<Next> {
        let usage = teardown.usage();
        let is_unknown = matches!(usage, Usage::Unknown(_));
        self.unknown = Streak::after(self.unknown, is_unknown.into(), reading.ended, |_, _| true);
        self.stage = match usage {
            Usage::LooksUnused => return self.prove(teardown, reading),
            // Until then, the counts may be from before the last consumer left.
            Usage::InUse(why) if self.began.is_some_and(|began| reading.began >= began + SETTLE) => Stage::Keeping(why),
            Usage::Unknown(why) if self.unknown.is_some_and(|it| it.has_lasted(UNKNOWN_LIMIT.0, UNKNOWN_LIMIT.1)) => {
                Stage::Keeping(why)
            }
            Usage::InUse(_) | Usage::Unknown(_) => Stage::Watching,
        };
        None
    }

    fn prove(&mut self, teardown: &Teardown, reading: Reading) -> Option<Next> {
        let unproven = teardown.queues().filter(|queue| !self.empty.is_proven_empty(&queue.name, reading)).count();
        if unproven > 0 {
            self.unproven_readings += 1;
            if self.unproven_readings > MAX_UNPROVEN_READINGS {
                self.keep("its queues never stayed empty under one leader".into());
                return None;
            }
            return Some(Next::Done(Removed::NotYet(self.stage.clone())));
        }
        let cut = teardown.cut_off();
        if cut.is_empty() {
            self.stage = Stage::Deleting;
            return Some(Next::Apply(teardown.remove_if_empty()));
        }
        self.stage = Stage::CutOff;
        Some(Next::Apply(cut))
    }

    /// The queues must be proven empty afresh, as a route was cut, a step failed or the broker could not be read.
    pub fn forget_proof(&mut self) {
        self.empty = EmptyQueues::default();
    }

    pub fn keep(&mut self, why: String) {
        self.stage = Stage::Keeping(why);
    }

    pub fn has_begun(&self) -> bool {
        self.began.is_some()
    }

    fn is_keeping(&self) -> bool {
        matches!(self.stage, Stage::Keeping(_))
    }
}
