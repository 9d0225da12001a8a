//! What `migrate` says about one resource: before it asks, in a dry run, and at the end.

use anyhow::Result;
use console::Style;
use serde::Serialize;

use crate::{
    cli::output::{counted, note, say, say_in},
    messages::{
        Error,
        migration::{Moved, Stayed, Summary},
    },
    topology::migration::{Outline, Unused},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    queue: String,
    resumed: bool,
    steps: Vec<String>,
    warnings: Vec<String>,
    #[serde(flatten)]
    summary: Option<Summary>,
    error: Option<String>,
}

impl Report {
    pub fn new(name: &str, queue: &str, resumed: bool, outline: Option<Outline>) -> Self {
        let (tasks, warnings) = outline.map(|outline| (outline.tasks, outline.warnings)).unwrap_or_default();
        let steps = tasks.iter().map(ToString::to_string).collect();
        Self { name: name.into(), queue: queue.into(), resumed, steps, warnings, summary: None, error: None }
    }

    pub fn ended(self, summary: Summary, outcome: Result<(), Error>) -> Self {
        let error = outcome.err().map(|error| format!("{:#}", anyhow::Error::from(error)));
        Self { summary: Some(summary), error, ..self }
    }

    fn heading(&self) -> String {
        let steps = counted(self.steps.len() as u64, "step");
        format!("{}: {steps}{}", self.name, if self.resumed { ", to finish an earlier run" } else { "" })
    }

    pub fn announce(&self) {
        note(self.heading());
        self.warnings.iter().for_each(|warning| note(format_args!("  {warning}")));
    }

    pub fn print_steps(&self) -> Result<()> {
        say_in(Style::new().bold(), self.heading())?;
        (1..).zip(&self.steps).try_for_each(|(number, step)| say(format_args!("  {number:>2}. {step}")))?;
        self.warnings.iter().try_for_each(|warning| say(format_args!("  {warning}")))
    }

    pub fn failure(&self) -> Option<String> {
        self.error.as_ref().map(|error| format!("{}: {error}", self.name))
    }

    pub fn print_summary(&self) -> Result<()> {
        let (queue, Some(summary)) = (&self.queue, &self.summary) else { return Ok(()) };
        let verdict = match &self.error {
            None => "migrated",
            Some(_) if summary.unfinished => "unfinished. Nothing is lost, and the same command carries on",
            Some(_) if summary.put_back => "not migrated. The old queue has its bindings and messages back",
            Some(_) => "not migrated",
        };
        say_in(Style::new().bold(), format_args!("{}: {verdict}", self.name))?;
        let mut lines = Vec::from_iter(summary.rebuilt.then(|| format!("Rebuilt queue {queue:?}.")));
        lines.extend(summary.moved.iter().map(|Moved { from, to, messages, noun }| {
            format!("Moved {} from {from:?} to {to:?}.", counted(*messages, noun))
        }));
        if let Summary { rebuilt: true, consumers_before: before @ 1.., consumers_now: now, .. } = summary {
            let advice = if now < before { " Restart the others, without the old arguments." } else { "" };
            lines.push(format!("Consumers that have come back: {now} of {before}.{advice}"));
        }
        lines.extend(summary.stayed.iter().map(|Stayed { queue, messages, why, policy }| {
            let policy = policy.as_ref().map(|it| format!(" Policy {it:?} protects them until it is emptied."));
            let policy = policy.unwrap_or_default();
            format!("Left {} in {queue:?}, as {why}.{policy}", counted(*messages, "message"))
        }));
        if !summary.unused.is_empty() {
            let unused: Vec<_> =
                summary.unused.iter().map(|Unused { kind, name }| format!("{kind} {name:?}")).collect();
            lines.push(format!("Now unused, to delete once no application publishes there: {}.", unused.join(", ")));
        }
        lines.iter().try_for_each(|line| say(format_args!("  {line}")))
    }
}
