//! Workers, pools, requests and claims.

use std::time::Duration;

use futures_util::Stream;
use paddock_net::reqwest::{Method, RequestBuilder};
use paddock_protocol::agents::Page;
use paddock_protocol::fleet::{
    Claim, ClaimPair, DeregisterPool, FailClaim, NewClaim, Orders, PendingRequest, Pool, PoolList, PoolQuery,
    RegisterPool, RequestFilter, RequestPage, SpawnReport, Summary, TokenQuery, Wishes, Worker, WorkerAction,
    WorkerPage, WorkerQuery,
};
use paddock_protocol::{AgentId, WorkerId};

use crate::client::{PAGE_SIZE, REQUEST_TIMEOUT, paged};
use crate::{Client, Result};

impl Client {
    /// The connected workers that `query` selects, newest first.
    pub fn workers(&self, query: WorkerQuery) -> impl Stream<Item = Result<Worker>> {
        paged(move |page_token| {
            let request = self.fleet(Method::GET, &[]).query(&WorkerQuery {
                page_token,
                limit: PAGE_SIZE,
                ..query.clone()
            });
            async move {
                self.json(request)
                    .await
                    .map(|page: WorkerPage| Page { items: page.workers, next_cursor: page.next_page_token })
            }
        })
    }

    /// One connected worker.
    pub async fn worker(&self, id: &WorkerId) -> Result<Worker> {
        self.json(self.fleet(Method::GET, &[id.as_str()])).await
    }

    /// Whether a worker is connected now.
    pub async fn is_connected(&self, id: &WorkerId) -> Result<bool> {
        match self.send(self.fleet(Method::GET, &[id.as_str()])).await {
            Err(error) if error.status() == Some(404) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// How many workers are connected and in use.
    pub async fn summary(&self) -> Result<Summary> {
        self.json(self.fleet(Method::GET, &["summary"])).await
    }

    /// Cordons, drains or resets a worker.
    pub async fn direct_worker(&self, id: &WorkerId, action: WorkerAction) -> Result<()> {
        self.send(self.fleet(Method::POST, &[id.as_str(), action.as_str()])).await.map(drop)
    }

    /// The pool rows.
    pub async fn pools(&self, query: &PoolQuery) -> Result<Vec<Pool>> {
        Ok(self.json::<PoolList>(self.fleet(Method::GET, &["pools"]).query(query)).await?.pools)
    }

    /// Adds a pool row, or updates it.
    pub async fn register_pool(&self, pool: &RegisterPool) -> Result<()> {
        self.send(self.fleet(Method::POST, &["pools"]).json(pool)).await.map(drop)
    }

    /// Removes a pool row, leaving its workers alone.
    pub async fn deregister_pool(&self, pool: &DeregisterPool) -> Result<()> {
        self.send(self.fleet(Method::DELETE, &["pools"]).query(pool)).await.map(drop)
    }

    /// One page of waiting requests.
    pub async fn request_page(&self, filter: &RequestFilter, page: &TokenQuery) -> Result<RequestPage> {
        self.json(self.fleet(Method::GET, &["pending-requests"]).query(filter).query(page)).await
    }

    /// Every waiting request, and the cursor from which to follow them.
    pub async fn pending_requests(&self, filter: &RequestFilter) -> Result<(Vec<PendingRequest>, String)> {
        let (mut requests, mut page_token) = (Vec::new(), None);
        loop {
            let page = self.request_page(filter, &TokenQuery { limit: PAGE_SIZE, page_token }).await?;
            requests.extend(page.requests);
            page_token = page.next_page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok((requests, page.stream_cursor));
            }
        }
    }

    /// Binds a request to a worker id. 409 means that another claim won, and 404 that the request is gone.
    pub async fn claim(&self, new: &NewClaim) -> Result<Claim> {
        self.json(self.fleet(Method::POST, &["claim"]).json(new)).await
    }

    /// Issues another token for a live claim.
    pub async fn create_session_token(&self, claim: &ClaimPair) -> Result<Claim> {
        self.json(self.fleet(Method::POST, &["tokens"]).json(claim)).await
    }

    /// Ends an agent's claim, once any run in progress has ended.
    pub async fn release(&self, agent: &AgentId) -> Result<ClaimPair> {
        self.json(self.fleet(Method::POST, &["claims", agent.as_str(), "release"])).await
    }

    /// Says that no worker will come for an agent's claim.
    pub async fn fail(&self, agent: &AgentId, message: &str) -> Result<ClaimPair> {
        let failure = FailClaim { message: message.to_owned() };
        self.json(self.fleet(Method::POST, &["claims", agent.as_str(), "fail"]).json(&failure)).await
    }

    /// Leases the workers that `wishes` call for. A server that has only Cursor's routes answers 404 or 405.
    pub async fn reconcile(&self, wishes: &Wishes) -> Result<Orders> {
        let timeout = Duration::from_secs(wishes.wait_seconds.into()) + REQUEST_TIMEOUT;
        self.json(self.fleet(Method::POST, &["reconcile"]).timeout(timeout).json(wishes)).await
    }

    /// Says how a leased worker's spawn hook ended.
    pub async fn report_spawn(&self, worker: &WorkerId, report: &SpawnReport) -> Result<()> {
        self.send(self.fleet(Method::POST, &["leases", worker.as_str(), "report"]).json(report))
            .await
            .map(drop)
    }

    /// Says that a leased machine has been torn down.
    pub async fn end_lease(&self, worker: &WorkerId) -> Result<()> {
        self.send(self.fleet(Method::DELETE, &["leases", worker.as_str()])).await.map(drop)
    }

    pub(crate) fn fleet(&self, method: Method, rest: &[&str]) -> RequestBuilder {
        self.request(method, &[&["v0", "private-workers"], rest].concat())
    }
}
