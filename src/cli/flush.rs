use anyhow::Result;

use super::{
    access::ClusterFlags,
    change::{ChangeFlags, RateFlag},
};
use crate::messages::{Action, Selection};

#[derive(clap::Args)]
pub struct Flush {
    #[command(flatten)]
    rate: RateFlag,
    #[command(flatten)]
    flags: ChangeFlags,
}

impl Flush {
    pub async fn run(self, cluster: &ClusterFlags) -> Result<()> {
        self.flags.run(cluster, &Action::Flush, &Selection::default(), self.rate.rate).await
    }
}
