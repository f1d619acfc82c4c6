//! `--team`.

use clap::Args;
use paddock_protocol::team::Holder;

#[derive(Args)]
pub(crate) struct Whose {
    /// The team's, in place of your own
    #[arg(long, global = true)]
    team: bool,
}

impl Whose {
    pub(crate) fn holder(&self) -> Holder {
        if self.team { Holder::Team } else { Holder::Me }
    }
}
