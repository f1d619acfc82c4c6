//! Keeping secrets, and deciding which of them a seat gets.

use paddock_protocol::calls::Notice;
use paddock_protocol::link::{Ability, Briefing};
use paddock_protocol::secrets::{EnvVars, NewSecret, SecretSummary};
use paddock_protocol::team::{Holder, Settings};
use paddock_protocol::{AgentId, RepoUrl};
use paddock_store::{AgentRow, Scope, SealedKind, SealedRow, Session, WorkerRow};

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
                repos: secret.repos,
                updated_at: row.updated_at,
            })
            .collect())
    }

    /// Adds or replaces a secret, for runs that begin from now on.
    pub async fn set_secret(&self, holder: Holder, name: &str, new: NewSecret) -> Result<SecretSummary> {
        let scope = self.scope(holder)?;
        new.check(name)?;
        if new.repos.len() > MAX_REPOS {
            return Err(HubError::invalid(format!("`repos` takes at most {MAX_REPOS}")));
        }
        let mut change = self.change().await?;
        let mut others = self.hub.stored_secrets(&mut change.store, &scope).await?;
        others.retain(|(row, _)| row.name != name);
        let bytes: usize = others.iter().map(|(_, secret)| secret.value.len()).sum();
        if others.len() >= MAX_SECRETS || bytes + new.value.len() > MAX_TOTAL_BYTES {
            return Err(HubError::invalid(format!(
                "there may be {MAX_SECRETS} secrets, of {} KiB in all; delete one first",
                MAX_TOTAL_BYTES >> 10
            )));
        }
        change.seal(scope, SealedKind::Secret, name, &new, None).await?;
        let summary = SecretSummary { name: name.to_owned(), repos: new.repos, updated_at: change.now };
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
        // Anyone can name a repository, so only one that the worker serves opens a secret.
        let is_served = |repo: &RepoUrl| {
            let is_agents = |served: &&RepoUrl| agent.spec.repos.iter().any(|own| own.url.covers(served));
            worker.profile.repos.iter().filter(is_agents).any(|served| repo.covers(served))
        };
        for (scope, into) in [
            (Scope::team(), &mut briefing.team_secrets),
            (Scope::principal(agent.owner), &mut briefing.secrets),
        ] {
            let stored = hub.stored_secrets(&mut self.store, &scope).await?.into_iter();
            let due =
                stored.filter(|(_, secret)| secret.repos.is_empty() || secret.repos.iter().any(is_served));
            into.0.extend(due.map(|(row, secret)| (row.name, secret.value)));
        }
        let layers = [briefing.team_secrets.clone(), std::mem::take(&mut briefing.secrets)]
            .into_iter()
            .chain(requested);
        briefing.secrets = EnvVars(layers.flat_map(|layer| layer.0).collect());
        Ok(())
    }
}
