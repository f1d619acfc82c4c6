//! Whether a worker's roots are fit for the next agent.
//!
//! A visit is written down before the agent's first call, and struck out once the roots are seen to be
//! unchanged or have been reset. Whatever is still written down, also after a crash, makes the worker spent.

mod changes;
mod identity;
mod ledger;
mod reset;

use std::sync::Arc;

use paddock_protocol::link::{Readiness, Status};
use paddock_sandbox::Tier;

use self::changes::Baseline;
pub(crate) use self::identity::birthmark;
use self::ledger::{Ledger, OpenVisit, Visit};
use crate::error::failed;
use crate::link::Uplink;
use crate::plan::Plan;
use crate::{Result, Reuse, blocking};

pub(crate) struct Workspace {
    plan: Arc<Plan>,
    uplink: Arc<Uplink>,
    id: String,
    /// A workspace that agents share keeps none, and nor does one of clones.
    ledger: Option<Ledger>,
    baseline: Arc<Baseline>,
    visit: Option<OpenVisit>,
    /// Why it is spent.
    fault: Option<String>,
}

impl Workspace {
    pub(crate) async fn open(plan: Arc<Plan>, uplink: Arc<Uplink>) -> Result<Self> {
        let config = &plan.config;
        let id = identity::read_or_make(&config.roots[0]);
        let is_shared = config.reuse == Reuse::Always || config.pool.is_none() || plan.clone_dir.is_some();
        let ledger = (!is_shared)
            .then(|| Ledger::new(config))
            .transpose()
            .map_err(failed("open the record of visits"))?;
        let mut workspace =
            Self { plan, uplink, id, ledger, baseline: Arc::default(), visit: None, fault: None };
        workspace.fault = workspace.leftovers(None).await.map(|(_, change)| workspace.spent_by(&change));
        workspace.survey().await;
        Ok(workspace)
    }

    pub(crate) fn status(&self) -> Status {
        let readiness = if self.fault.is_some() { Readiness::Spent } else { Readiness::Ready };
        Status {
            readiness: readiness.into(),
            message: self.fault.clone().unwrap_or_default(),
            workspace: self.id.clone(),
        }
    }

    /// Lets an agent in, unless another's changes are here and cannot be reset. The error says why not.
    pub(crate) async fn begin(&mut self, agent: &str, claim: &str, tier: Tier) -> Result<(), String> {
        self.clean(Some(agent), tier).await;
        self.fault.clone().map_or(Ok(()), Err)?;
        let Some(ledger) = self.ledger.clone() else { return Ok(()) };
        let (agent, claim) = (agent.to_owned(), claim.to_owned());
        let visit = blocking(move || ledger.begin(agent, claim)).await;
        self.visit =
            Some(visit.map_err(|error| self.fail(format!("could not note the start of a seat: {error}")))?);
        Ok(())
    }

    /// Looks at what the agent left. Nothing of its seat may still be running.
    pub(crate) async fn end(&mut self) {
        identity::note_contents(&self.plan.config.roots[0]);
        if let Some(visit) = self.visit.take() {
            let baseline = Arc::clone(&self.baseline);
            blocking(move || visit.end(&baseline)).await;
        }
    }

    /// Resets the roots if they hold changes of anyone but `agent` and there is a way to. Otherwise it is spent.
    pub(crate) async fn clean(&mut self, agent: Option<&str>, tier: Tier) {
        self.fault = None;
        let Some((visit, change)) = self.leftovers(agent).await else { return };
        match reset::run(&self.plan, tier, &visit, &self.uplink).await {
            Some(Ok(())) => self.accept().await,
            Some(Err(cause)) => {
                let id = &self.plan.config.id;
                self.fail(format!("the reset failed: {cause}. Clean up what an agent left, such as `{change}`, and run `paddock workers reset {id}`"));
            }
            None => drop(self.fail(self.spent_by(&change))),
        }
    }

    /// Takes the roots as they are now for clean. Earlier agents will be told that this is another workspace.
    pub(crate) async fn accept(&mut self) {
        if self.ledger.as_ref().is_some_and(Ledger::clear) {
            self.id = identity::renew(&self.plan.config.roots[0]);
        }
        self.fault = None;
        self.survey().await;
    }

    /// Makes the worker spent, and returns why.
    pub(crate) fn fail(&mut self, why: String) -> String {
        tracing::warn!("this worker is spent and takes no other agent: {why}");
        self.fault.insert(why).clone()
    }

    /// Notes how the roots look, ahead of the next claim.
    pub(crate) async fn survey(&mut self) {
        if let Some(ledger) = self.ledger.clone() {
            self.baseline = Arc::new(blocking(move || Baseline::take(ledger.places())).await);
        }
    }

    /// The earliest visit that has changed the roots, if any was by someone other than `agent`, and one change.
    async fn leftovers(&self, agent: Option<&str>) -> Option<(Visit, String)> {
        let (ledger, agent) = (self.ledger.clone()?, agent.map(str::to_owned));
        blocking(move || ledger.leftovers(agent.as_deref())).await
    }

    fn spent_by(&self, change: &str) -> String {
        format!(
            "an earlier agent changed `{change}`. Start the worker with `--reset git` or `--reset COMMAND` to clean up after each agent, \
             clean it yourself and run `paddock workers reset {}`, or pass `--shared-workspace` if its users trust each other",
            self.plan.config.id
        )
    }
}
