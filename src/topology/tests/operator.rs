//! An operator for the model: one resource, and a clock that only the test moves.

use std::time::Duration;

use super::{model::Model, owner};
use crate::topology::*;

pub const TERMS: Terms = Terms { removes: false, repair_time: Duration::from_secs(90) };
pub const RESYNC: Duration = Duration::from_secs(6);

pub struct Operator {
    pub claim: Claim,
    pub goal: Goal,
    pub history: History,
    pub presence: Presence,
    /// Every step that it has carried out.
    pub done: Vec<Step>,
    pub losses: Vec<String>,
}

impl Operator {
    pub fn new(topology: &Topology) -> Self {
        Self {
            claim: Claim { owner: owner("orders"), names: topology.names.clone() },
            goal: Goal::Converge(topology.clone(), TERMS),
            history: History::default(),
            presence: Presence::Present,
            done: Vec::new(),
            losses: Vec::new(),
        }
    }

    pub fn deleting(topology: &Topology) -> Self {
        let deletion = Deletion { only_if_empty: true, topology: Some(topology.clone()), called_off: None };
        Self { goal: Goal::Remove(deletion), ..Self::new(topology) }
    }

    /// Reads, decides and writes until there is nothing to do.
    pub fn pass(&mut self, model: &mut Model) -> Verdict {
        self.pass_with(model, |_, _| {})
    }

    /// `before_step` may change the broker behind the operator's back.
    pub fn pass_with(&mut self, model: &mut Model, mut before_step: impl FnMut(&mut Model, &Step)) -> Verdict {
        for _ in 0..100 {
            let (snapshot, read_at) = (model.snapshot(), model.now);
            let reading = Reading { snapshot: &snapshot, began: read_at, ended: read_at };
            let mut steps = match self.history.decide(&self.goal, &self.claim, |_| self.presence, reading) {
                Decision::Done(verdict) => return verdict,
                Decision::Apply(work) => {
                    self.losses.extend(work.losses);
                    work.steps
                }
            };
            'plan: while let Some(phase) = steps.next_phase() {
                for step in steps.take_phase() {
                    before_step(model, &step);
                    match model.try_apply(&step) {
                        Ok(seen) => steps.extend(phase, self.history.step_done(&step, &seen, read_at, model.now)),
                        Err(why) => {
                            let found_message = matches!(step, Step::ExpectEmpty(_) | Step::DeleteEmptyQueue(_));
                            self.history.step_failed(&self.goal, &step, why, found_message);
                            break 'plan;
                        }
                    }
                    self.done.push(step);
                }
            }
        }
        panic!("it never converges: {:#?}", self.done.iter().rev().take(5).collect::<Vec<_>>());
    }

    pub fn findings(&mut self, model: &mut Model) -> Findings {
        match self.pass(model) {
            Verdict::Checked(findings) => findings,
            other => panic!("{other:?}"),
        }
    }

    /// Makes a pass at each resync for this many seconds, and gives the last one's findings.
    pub fn run(&mut self, model: &mut Model, seconds: u64) -> Findings {
        for _ in 0..seconds / RESYNC.as_secs() {
            self.pass(model);
            model.advance(RESYNC);
        }
        self.findings(model)
    }
}
