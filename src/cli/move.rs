use anyhow::Result;

use super::{
    access::ClusterFlags,
    change::{ChangeFlags, RateFlag},
    selection::SelectionFlags,
};
use crate::{
    messages::{Action, Selection, Session, Target},
    topology::migration::Sorting,
};

#[derive(clap::Args)]
pub struct Move {
    /// The queue to drain, in the topology's vhost
    #[arg(long, value_name = "QUEUE")]
    from: String,
    /// The topology's work queue, or its parking queue
    #[arg(long, default_value = "work")]
    to: Side,
    /// Go on moving what arrives, until Ctrl-C
    #[arg(long, conflicts_with = "dry_run")]
    follow: bool,
    #[command(flatten)]
    rate: RateFlag,
    #[command(flatten)]
    flags: ChangeFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Also the dead letters and retries of this queue
    #[arg(long, value_name = "QUEUE")]
    died_in: Vec<String>,
    /// Those of every queue
    #[arg(long, conflicts_with = "died_in")]
    all: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Side {
    Work,
    Parked,
}

impl Move {
    pub async fn run(self, cluster: &ClusterFlags) -> Result<()> {
        let to = if self.to == Side::Work { Target::Work } else { Target::Parked };
        let action = Action::Move { from: self.from.clone(), to };
        let select = |Session { names, snapshot, .. }: &Session| Selection {
            sorting: Some(Sorting::for_move(&self.from, &self.died_in, self.all, names, snapshot)),
            follows: self.follow,
            ..self.selection.into()
        };
        self.flags.run_with(cluster, &action, select, self.rate.rate).await
    }
}
