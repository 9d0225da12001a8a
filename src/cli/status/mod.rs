mod detail;
mod row;

use std::time::Duration;

use anyhow::Result;
use console::Term;
use serde::Serialize;

use self::{detail::Inspector, row::Row};
use super::{
    access::{Cluster, ClusterFlags},
    output::{OutputFlag, age, heading, note, or_dash, say, table},
};

const WATCH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Status {
    /// The RetryTopology to draw
    name: Option<String>,
    /// List those of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// Keep it up to date
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl Status {
    pub async fn run(self, flags: &ClusterFlags) -> Result<()> {
        let cluster = flags.connect().await?;
        let Some(name) = &self.name else {
            return self.show(async || self.rows(&cluster).await, |rows| self.print_rows(rows, &cluster)).await;
        };
        let mut inspector = Inspector::new(&cluster, name);
        let shown = self.show(async || inspector.look().await, detail::Detail::print).await;
        inspector.close().await;
        shown
    }

    /// Once, or under `--watch` whenever it changes.
    async fn show<T: PartialEq + Serialize>(
        &self,
        mut look: impl AsyncFnMut() -> Result<T>,
        text: impl Fn(&T) -> Result<()>,
    ) -> Result<()> {
        let (mut shown, terminal) = (look().await?, Term::stdout());
        loop {
            if self.watch && self.output.format.is_none() && terminal.is_term() {
                terminal.clear_screen()?;
            }
            self.output.print(&shown, &text)?;
            if !self.watch {
                return Ok(());
            }
            shown = loop {
                tokio::time::sleep(WATCH_INTERVAL).await;
                match look().await {
                    Ok(seen) if seen == shown => {}
                    Ok(seen) => break seen,
                    Err(error) => note(format_args!("error: {error:#}")),
                }
            };
            say(if self.output.format == Some(super::output::Format::Yaml) { "---" } else { "" })?;
        }
    }

    async fn rows(&self, cluster: &Cluster) -> Result<Vec<Row>> {
        let namespace = Some(cluster.namespace.as_str()).filter(|_| !self.all_namespaces);
        Ok(cluster.list(namespace).await?.iter().map(Row::of).collect())
    }

    fn print_rows(&self, rows: &[Row], cluster: &Cluster) -> Result<()> {
        if rows.is_empty() {
            let place =
                if self.all_namespaces { "any namespace".into() } else { format!("namespace {:?}", cluster.namespace) };
            note(format_args!("There is no RetryTopology in {place}."));
            return Ok(());
        }
        let cells = rows.iter().map(|row| {
            let Row { namespace, name, queue, schedule, parked, ready, reason, created, .. } = row;
            let (queue, schedule, parked) = (or_dash(queue.as_ref()), or_dash(schedule.as_ref()), or_dash(*parked));
            vec![
                namespace.clone(),
                name.clone(),
                queue,
                schedule,
                parked,
                ready.clone(),
                reason.clone(),
                or_dash(created.map(age)),
            ]
        });
        let heading = heading(&["NAMESPACE", "NAME", "QUEUE", "SCHEDULE", "PARKED", "READY", "REASON", "AGE"]);
        say(table([heading].into_iter().chain(cells).map(|mut row| row.split_off(usize::from(!self.all_namespaces)))))
    }
}
