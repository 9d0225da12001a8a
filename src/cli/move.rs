use anyhow::Result;

use super::{
    access::ClusterFlags,
    change::{ChangeFlags, RateFlag},
};
use crate::messages::{Action, Selection, Target};

#[derive(clap::Args)]
pub struct Move {
    /// The queue to drain, in the topology's vhost
    #[arg(long, value_name = "QUEUE")]
    from: String,
    /// The topology's work queue, or its parking queue
    #[arg(long, default_value = "work")]
    to: Side,
    #[command(flatten)]
    rate: RateFlag,
    #[command(flatten)]
    flags: ChangeFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Side {
    Work,
    Parked,
}

impl Move {
    pub async fn run(self, cluster: &ClusterFlags) -> Result<()> {
        let to = if self.to == Side::Work { Target::Work } else { Target::Parked };
        self.flags.run(cluster, &Action::Move { from: self.from, to }, &Selection::default(), self.rate.rate).await
    }
}
