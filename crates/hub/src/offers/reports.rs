//! Telling a worker of a seat, and keeping what it reports back.

use paddock_protocol::json;
use paddock_protocol::link::{Ability, Briefing, Keepsake, Offer, Report};
use paddock_protocol::mcp::Transport;
use paddock_store::{AgentRow, ClaimRow, Json, OfferRow, WorkerRow};

use super::{MEMORY, Prospect};
use crate::change::{Change, Effect};
use crate::lifecycle::ready_timeout;
use crate::metrics::Measure;
use crate::servers::Configured;
use crate::{Hub, Result};

/// A worker's message is not trusted to be of any size.
const MAX_REPORT_BYTES: usize = 16 << 20;

impl Change {
    /// The first briefing of a claim fixes its hooks.
    pub(crate) async fn brief(
        &mut self,
        agent: &AgentRow,
        claim: &ClaimRow,
        worker: &WorkerRow,
    ) -> Result<Briefing> {
        let (hub, subject) = (self.hub.clone(), claim.id.to_string());
        let row = match self.store.offer(&subject).await? {
            Some(row) => OfferRow { number: 0, asked_at: self.now, ..row },
            None => OfferRow {
                subject,
                worker_id: claim.worker_id.clone(),
                team_hooks: self.store.team_hooks().await?.map(Json),
                offer: None,
                keepsake: None,
                number: 0,
                asked_at: self.now,
                listed_at: self.now,
                deadline: None,
            },
        };
        self.store.save(&row).await?;
        let owner = self.store.principal(agent.owner).await?.filter(|owner| owner.is_member);
        let run = self.latest_run(agent).await?;
        let mut briefing = Briefing {
            run: Some(agent.run_id.clone()),
            trace: run.trace,
            failed_clones: run.clone_failures,
            has_worked: agent.workspace == Some(worker.workspace_for(&claim.id)),
            may_sleep: worker.can(Ability::Clone) && !ready_timeout(&mut self.store, agent).await?.is_zero(),
            user_email: owner.and_then(|owner| owner.name),
            repos: agent.spec.repos.clone(),
            project_files: row
                .offer
                .as_ref()
                .and_then(|_| hub.keepsake(&row))
                .map(|keepsake| keepsake.project_files),
            team_hooks: row.team_hooks.map(|hooks| hooks.0),
            ..with_servers(hub.configured_servers(&mut self.store, agent.owner, Some(&agent.id)).await?)
        };
        let settings = self.store.settings().await?;
        hub.add_grants(&mut briefing, agent, worker, &settings);
        self.add_secrets(&mut briefing, agent, worker, &settings).await?;
        Ok(briefing)
    }

    /// Keeps a report, if it is the newest from the worker that was asked. `claim` is the one that it is about, if any.
    pub(crate) async fn take_report(
        &mut self,
        worker: &paddock_protocol::WorkerId,
        claim: Option<ClaimRow>,
        report: Report,
    ) -> Result<()> {
        if let Some(claim) = &claim {
            self.measure_for(&claim.agent_id, Measure::SeatReady(claim.agent_id.clone())).await?;
        }
        let number = report.number.try_into().unwrap_or(i64::MAX);
        let row = self
            .store
            .offer(&report.subject)
            .await?
            .filter(|row| row.worker_id == *worker && row.number < number);
        let offer = json::from_slice::<Offer>(report.offer.as_bytes())
            .ok()
            .filter(|_| report.offer.len() + report.keepsake.len() <= MAX_REPORT_BYTES);
        let (Some(row), Some(offer)) = (row, offer) else { return Ok(()) };
        let is_empty = offer == Offer::default() && report.keepsake.is_empty();
        let row = OfferRow { offer: Some(Json(offer)), number, ..row };
        if let Some(claim) = claim {
            let subject = Prospect::of(&self.agent(&claim.agent_id).await?).own_subject();
            if is_empty {
                self.store.withdraw_offer(&subject).await?;
            } else {
                self.keep(
                    OfferRow { subject, team_hooks: None, deadline: Some(self.now + MEMORY), ..row.clone() },
                    &report.keepsake,
                )
                .await?;
            }
            self.then(Effect::Offered(claim.agent_id.to_string()));
        }
        self.then(Effect::Offered(row.subject.clone()));
        self.keep(row, &report.keepsake).await
    }

    async fn keep(&mut self, row: OfferRow, keepsake: &str) -> Result<()> {
        let seal = || {
            self.hub
                .0
                .config
                .vault
                .seal(&row.subject, keepsake)
                .inspect_err(|error| tracing::warn!("a seat's settings are not kept for a wake: {error}"))
        };
        // What cannot be decrypted is told apart from what was empty.
        let keepsake = (!keepsake.is_empty()).then(|| seal().unwrap_or_default());
        Ok(self.store.save(&OfferRow { keepsake, ..row }).await?)
    }
}

impl Hub {
    /// The secret part of a report, unless the hub's key has changed since.
    pub(crate) fn keepsake(&self, row: &OfferRow) -> Option<Keepsake> {
        row.keepsake
            .as_ref()
            .map_or(Some(Keepsake::default()), |sealed| self.unseal(&row.subject, sealed).ok())
    }
}

/// A briefing with only servers. Of those that the hub calls, a worker learns nothing but the name.
pub(super) fn with_servers(configured: Vec<Configured>) -> Briefing {
    let (servers, http): (Vec<_>, Vec<_>) = configured
        .into_iter()
        .map(|configured| configured.server)
        .partition(|server| matches!(server.transport, Transport::Stdio(_)));
    Briefing {
        servers,
        hub_servers: http.into_iter().map(|server| server.name).collect(),
        ..Briefing::default()
    }
}
