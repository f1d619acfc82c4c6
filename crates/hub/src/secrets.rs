//! Keeping secrets, and deciding which of them a seat gets.

use paddock_protocol::audit::Action;
use paddock_protocol::calls::Notice;
use paddock_protocol::link::{Ability, Briefing};
use paddock_protocol::secrets::{EnvVars, NewSecret, SecretSummary};
use paddock_protocol::team::{Holder, Settings};
use paddock_protocol::{AgentId, RepoUrl};
use paddock_store::{AgentRow, Deed, Scope, SealedKind, SealedRow, Session, WorkerRow};
use serde_json::json;

use crate::change::Change;
use crate::{Caller, Fault, Hub, HubError, Result};

const MAX_SECRETS: usize = 200;
/// All of a seat's variables must fit into what Linux lets a program start with.
const MAX_TOTAL_BYTES: usize = 256 << 10;
const MAX_REPOS: usize = 100;

/// How long a request's `envVars` hold.
#[derive(Clone, Copy)]
pub(crate) enum Term {
    Agent,
    Run,
}

impl Term {
    fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Run => "run",
        }
    }
}

impl Caller {
    /// The stored secrets, without their values.
    pub async fn secrets(&self, holder: Holder) -> Result<Vec<SecretSummary>> {
        let scope = self.scope(holder)?;
        let stored = self.hub.stored_secrets(&mut self.read().await?, &scope).await?.into_iter();
        Ok(stored
            .map(|(row, secret)| SecretSummary {
                name: row.name,
                repos: secret.repos.unwrap_or_default(),
                updated_at: row.updated_at,
            })
            .collect())
    }

    /// Adds or replaces a secret, for runs that begin from now on.
    pub async fn set_secret(&self, holder: Holder, name: &str, mut new: NewSecret) -> Result<SecretSummary> {
        let scope = self.scope(holder)?;
        new.check(name)?;
        if new.repos.as_ref().is_some_and(|repos| repos.len() > MAX_REPOS) {
            return Err(HubError::invalid(format!("`repos` takes at most {MAX_REPOS}")));
        }
        let mut change = self.change().await?;
        let mut others = self.hub.stored_secrets(&mut change.store, &scope).await?;
        let replaced = others.extract_if(.., |(row, _)| row.name == name).next();
        new.repos = new.repos.or(replaced.and_then(|(_, secret)| secret.repos));
        let bytes: usize = others.iter().map(|(_, secret)| secret.value.len()).sum();
        if others.len() >= MAX_SECRETS || bytes + new.value.len() > MAX_TOTAL_BYTES {
            return Err(HubError::invalid(format!(
                "there may be {MAX_SECRETS} secrets, of {} KiB in all; delete one first",
                MAX_TOTAL_BYTES >> 10
            )));
        }
        change.seal(scope, SealedKind::Secret, name, &new, None).await?;
        let details = json!({"holder": holder, "repos": new.repos});
        self.record(&mut change, Deed::new(Action::SecretSet).to(name).with(details)).await?;
        let summary = SecretSummary {
            name: name.to_owned(),
            repos: new.repos.unwrap_or_default(),
            updated_at: change.now,
        };
        change.commit().await.map(|()| summary)
    }

    /// Removes a secret.
    pub async fn delete_secret(&self, holder: Holder, name: &str) -> Result<()> {
        let scope = self.scope(holder)?;
        let mut change = self.change().await?;
        if !change.discard(&scope, SealedKind::Secret, name).await? {
            return Err(Fault::NotFound
                .error("secret_not_found", "there is no such secret; `paddock secrets list` shows them"));
        }
        self.record(&mut change, Deed::new(Action::SecretDeleted).to(name).with(json!({"holder": holder})))
            .await?;
        change.commit().await
    }
}

impl Hub {
    async fn stored_secrets(
        &self,
        store: &mut Session,
        scope: &Scope,
    ) -> Result<Vec<(SealedRow, NewSecret)>> {
        let rows = store.all_sealed(scope, SealedKind::Secret).await?.into_iter();
        rows.map(|row| self.unseal(&row.id, &row.ciphertext).map(|secret| (row, secret))).collect()
    }
}

impl Change {
    /// Stores a request's `envVars` in place of any earlier ones of the same term.
    pub(crate) async fn keep_env_vars(
        &mut self,
        agent: &AgentId,
        term: Term,
        variables: &EnvVars,
    ) -> Result<()> {
        variables.check()?;
        if variables.is_empty() {
            return self.discard(&Scope::agent(agent), SealedKind::EnvVars, term.name()).await.map(drop);
        }
        self.seal(Scope::agent(agent), SealedKind::EnvVars, term.name(), variables, None).await
    }

    /// The request's win over its owner's, and those over the team's.
    pub(crate) async fn add_secrets(
        &mut self,
        briefing: &mut Briefing,
        agent: &AgentRow,
        worker: &WorkerRow,
        settings: &Settings,
    ) -> Result<()> {
        let hub = self.hub.clone();
        // By name, so the run's come after the agent's.
        let requested: Vec<EnvVars> =
            hub.all_sealed(&mut self.store, &Scope::agent(&agent.id), SealedKind::EnvVars).await?;
        let withheld = match (worker.can(Ability::Secrets), settings.sync_secrets) {
            (true, true) => None,
            (false, _) if requested.is_empty() => return Ok(()),
            (false, _) => Some("its worker is no pool worker with `--sync-dashboard-secrets`"),
            (true, false) => Some("the team's `syncSecrets` setting is off"),
        };
        if let Some(why) = withheld {
            briefing.notices.push(Notice::new(
                "secrets_withheld",
                format!("the seat gets no secrets and no `envVars`: {why}"),
            ));
            return Ok(());
        }
        let mut of_owner = hub.stored_secrets(&mut self.store, &Scope::principal(agent.owner)).await?;
        if agent.spec.is_from_limited_key && !std::mem::take(&mut of_owner).is_empty() {
            let message = "the seat does not get its owner's secrets, because a sub-token or a limited key made the agent";
            briefing.notices.push(Notice::new("secrets_withheld", message));
        }
        let of_team = hub.stored_secrets(&mut self.store, &Scope::team()).await?;
        let [of_team, of_owner] =
            [of_team, of_owner].map(|stored| in_scope(stored, agent, worker, &mut briefing.notices));
        briefing.team_secrets = of_team.clone();
        briefing.secrets =
            EnvVars([of_team, of_owner].into_iter().chain(requested).flat_map(|layer| layer.0).collect());
        Ok(())
    }

    pub(crate) async fn has_run_env_vars(&mut self, agent: &AgentId) -> Result<bool> {
        Ok(self.store.sealed(&Scope::agent(agent), SealedKind::EnvVars, Term::Run.name()).await?.is_some())
    }
}

/// Anyone can name a repository, so only one that the worker serves opens a secret.
fn in_scope(
    stored: Vec<(SealedRow, NewSecret)>,
    agent: &AgentRow,
    worker: &WorkerRow,
    notices: &mut Vec<Notice>,
) -> EnvVars {
    let is_named = |repo: &RepoUrl| agent.spec.repos.iter().any(|own| own.url.covers(repo));
    let is_served =
        |repo: &RepoUrl| worker.profile.repos.iter().any(|served| is_named(served) && repo.covers(served));
    let mut due = EnvVars::default();
    for (SealedRow { name, .. }, NewSecret { value, repos }) in stored {
        let repos = repos.unwrap_or_default();
        if repos.is_empty() || repos.iter().any(is_served) {
            due.0.insert(name, value);
        } else if repos.iter().any(is_named) {
            notices.push(Notice::new("secrets_withheld", format!("the seat does not get `{name}`, which is only for a worker with its own checkout of the repository")));
        }
    }
    due
}
