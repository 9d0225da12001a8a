use anyhow::Result;

use super::{access::ClusterFlags, change::ChangeFlags, selection::SelectionFlags};
use crate::messages::Action;

#[derive(clap::Args)]
pub struct Purge {
    #[command(flatten)]
    flags: ChangeFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

impl Purge {
    pub async fn run(self, cluster: &ClusterFlags) -> Result<()> {
        self.flags.run(cluster, &Action::Purge, &self.selection.into(), None).await
    }
}
