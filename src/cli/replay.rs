use anyhow::Result;

use super::{
    access::ClusterFlags,
    change::{ChangeFlags, RateFlag},
    selection::SelectionFlags,
};
use crate::messages::Action;

#[derive(clap::Args)]
pub struct Replay {
    #[command(flatten)]
    rate: RateFlag,
    #[command(flatten)]
    flags: ChangeFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Replay {
    pub async fn run(self, cluster: &ClusterFlags) -> Result<()> {
        self.flags.run(cluster, &Action::Replay, &self.selection.into(), self.rate.rate).await
    }
}
