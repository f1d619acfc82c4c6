//! The hub's side of one worker's link.

mod admission;
mod questions;
mod reports;

use paddock_link::{Receiver, Sender};
use paddock_protocol::link::{Dismissal, Frame};
use paddock_protocol::team::Role;
use paddock_store::Presence;

use self::reports::Admitted;
use crate::change::Change;
use crate::{Caller, Fault, Result};

impl Caller {
    /// Checks, before a connection is upgraded, that the credential can start some kind of worker.
    pub fn check_link(&self) -> Result<()> {
        match self.credential.role {
            Role::Admin => Err(self.refusal("key_not_supported", "a worker, service-account or user key")),
            Role::ServiceAccount | Role::User | Role::Worker => Ok(()),
        }
    }

    /// Serves one worker until its link ends.
    pub async fn serve_link(self, link: Sender, mut frames: Receiver) {
        let Ok(Frame::Hello(hello)) = frames.next().await else { return };
        let admitted = match Box::pin(self.admit(hello, &link)).await {
            Ok(admitted) => admitted,
            Err(refusal) if refusal.is_hubs_own() => {
                return tracing::error!(
                    error = &refusal as &dyn std::error::Error,
                    "could not admit a worker"
                );
            }
            Err(refusal) => {
                tracing::warn!("refused a worker: {refusal}");
                let dismissal = match refusal.fault {
                    Fault::Gone => Dismissal::Done,
                    Fault::Forbidden | Fault::Unauthenticated => Dismissal::Unauthorized,
                    _ => Dismissal::Refused,
                };
                link.send(dismissal.because(refusal.message));
                link.close();
                return frames.linger().await;
            }
        };

        let _questions_end = admitted.ended.drop_guard_ref();
        let revoked = self.hub.0.traffic.revocation_of(&self.credential.key.id);
        let listen = async {
            revoked
                .run_until_cancelled(admitted.listen(&mut frames))
                .await
                .unwrap_or_else(|| "its key was revoked".into())
        };
        let Some(ended) = self.hub.0.stopping.run_until_cancelled(listen).await else {
            return;
        };
        link.close();
        tracing::debug!(worker = %admitted.worker, error = &*ended as &dyn std::error::Error, "link ended");
        // Otherwise a worker that goes while the store is down would stay connected for ever.
        while let Some(Err(error)) = self.hub.0.stopping.run_until_cancelled(admitted.start_grace()).await {
            tracing::error!(
                error = &error as &dyn std::error::Error,
                "could not record that a worker is away"
            );
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
    }
}

impl Admitted {
    /// Handles frames until the link or the store fails. The worker then reconnects and repeats itself.
    async fn listen(&self, frames: &mut Receiver) -> Box<dyn std::error::Error + Send + Sync> {
        loop {
            let handled = match frames.next().await {
                Ok(frame) => self.handle(frame).await,
                Err(ended) => return ended.into(),
            };
            if let Err(error) = handled {
                tracing::error!(worker = %self.worker, error = &error as &dyn std::error::Error, "could not handle a frame");
                return error.into();
            }
        }
    }

    async fn start_grace(&self) -> Result<()> {
        let mut change = Change::begin(&self.hub).await?;
        let Some(mut worker) = self.current(&mut change).await? else { return Ok(()) };
        tracing::info!(worker = %worker.id, "worker is away");
        (worker.presence, worker.deadline) =
            (Presence::Away, Some(change.now + self.hub.0.config.worker_grace));
        change.store.save(&worker).await?;
        change.commit().await
    }
}
