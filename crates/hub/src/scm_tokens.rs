//! Source-control tokens, which a claim gets for its own repositories and no others.

use paddock_forge::{TokenSource, Wanted};
use paddock_protocol::RepoUrl;
use paddock_protocol::calls::{CallError, Notice};
use paddock_protocol::link::{Ability, Briefing, Grant, Reply, ScmLogin};
use paddock_protocol::team::Settings;
use paddock_store::{AgentRow, ClaimRow, WorkerRow};

use crate::{Hub, HubError, Result};

impl Hub {
    pub(crate) fn add_grants(
        &self,
        briefing: &mut Briefing,
        agent: &AgentRow,
        worker: &WorkerRow,
        settings: &Settings,
    ) {
        let grants = self.grants(agent, worker);
        if settings.mint_scm_tokens {
            briefing.grants = grants.into_iter().map(|(grant, _)| grant).collect();
        } else if !grants.is_empty() {
            briefing.notices.push(Notice::new(
                "tokens_withheld",
                "the seat gets no source-control tokens: the team's `mintScmTokens` setting is off",
            ));
        }
    }

    pub(crate) async fn mint_scm_token(&self, claim: &ClaimRow, repo: usize) -> Result<Reply<ScmLogin>> {
        let mut store = self.0.store.read().await?;
        let agent = store.agent(&claim.agent_id).await?.ok_or_else(|| HubError::missing("agents"))?;
        let worker = store.worker(&claim.worker_id).await?.ok_or_else(|| HubError::missing("workers"))?;
        let owner = store.principal(agent.owner).await?.filter(|owner| owner.is_member);
        let is_allowed = store.settings().await?.mint_scm_tokens;
        drop(store);
        let grants = self.grants(&agent, &worker);
        let Some((grant, source)) = grants.iter().find(|(grant, _)| grant.repo == repo && is_allowed) else {
            return Ok(Err(CallError::denied(
                "the hub gives no token for this repository; is the team's `mintScmTokens` setting off?",
            )));
        };
        self.0.rates.scm_token(&agent.id)?;
        let on_host = grants.iter().filter(|(_, other)| other.host() == source.host());
        let wanted = Wanted {
            repo: grant.url.clone(),
            claimed: on_host.map(|(grant, _)| grant.url.clone()).collect(),
            agent: agent.id,
            user_email: owner.and_then(|owner| owner.name),
        };
        Ok(source.mint(&wanted).await.map_err(CallError::tool))
    }

    /// A repository that names no host is taken to be on that of the worker's own checkout, or else on the first.
    fn grants(&self, agent: &AgentRow, worker: &WorkerRow) -> Vec<(Grant, &dyn TokenSource)> {
        let locate = |(repo, url): (usize, &RepoUrl)| {
            let url = worker
                .profile
                .repos
                .iter()
                .find(|served| url.host().is_none() && url.covers(served))
                .unwrap_or(url);
            self.0
                .config
                .token_sources
                .iter()
                .find_map(|source| Some((Grant { repo, url: source.host().locate(url)? }, &**source)))
        };
        let repos = agent.spec.repos.iter().filter(|_| worker.can(Ability::ScmTokens));
        repos.map(|repo| &repo.url).enumerate().filter_map(locate).collect()
    }
}
