//! The queue, and the log of changes to it.

use paddock_protocol::fleet::PendingRequest;
use paddock_protocol::routing::LabelSet;
use paddock_protocol::{AgentId, PoolName, PrincipalId, RepoUrl, Timestamp};

use super::{Filter, Queue, Range, due};
use crate::record::record;
use crate::{Json, Record, Session, StoreError};

record! {
    /// An agent that waits for a worker.
    pub struct RequestRow in "requests" {
        /// Its run's number, so a request that is queued again keeps its place.
        number: i64,
        /// Requests are served by round, then by number. Each owner has one in a round, so owners take turns.
        round: i64,
        /// The agent.
        agent_id: AgentId,
        /// Its owner.
        owner: PrincipalId,
        /// Where it waits.
        queue: Queue,
        /// Its first repository's `owner/name` in lower case, or empty.
        slug: String,
        /// What a worker must carry. A request that waits for one worker to wake has none, and matches nobody.
        needs: Option<LabelSet>,
        /// The same for a worker that takes any repository.
        needs_but_repos: Option<LabelSet>,
        /// How the fleet API shows it.
        listing: Json<PendingRequest>,
        /// No worker is started for it before this.
        spawn_after: Timestamp,
        /// When it stops waiting.
        deadline: Timestamp,
    }
}

record! {
    /// A change to a pool's queue.
    pub struct QueueEventRow in "queue_events" {
        /// Its place in commit order.
        number: i64,
        /// The request's pool.
        pool: PoolName,
        /// The request's first repository.
        repo: Option<Json<RepoUrl>>,
        /// The event's name.
        kind: String,
        /// Its JSON.
        data: String,
        /// When it happened.
        created_at: Timestamp,
    }
}

impl Session {
    /// An agent's request.
    pub async fn request(&mut self, agent: &AgentId) -> Result<Option<RequestRow>, StoreError> {
        self.one("WHERE agent_id = $1", &[agent]).await
    }

    /// Queues a request, in the round after its owner's previous one, or else in the round that is being served.
    pub async fn add_request(&mut self, request: RequestRow) -> Result<(), StoreError> {
        self.remove_request(&request.agent_id).await?;
        let sql = "SELECT COALESCE(
            (SELECT round + 1 FROM requests WHERE owner = $1 AND queue = $2 AND number < $3 ORDER BY number DESC LIMIT 1),
            (SELECT MIN(round) FROM requests WHERE queue = $2), 0)";
        let round = self.scalar(sql, &[&request.owner, &request.queue, &request.number]).await?.unwrap_or(0);
        self.add_to_waiting(request.owner, 1).await?;
        self.save(&RequestRow { round, ..request }).await
    }

    /// Returns whether the agent had a request.
    pub async fn remove_request(&mut self, agent: &AgentId) -> Result<bool, StoreError> {
        self.remove_waiting(RequestRow::TABLE, agent).await
    }

    /// One page of the requests in `pools`, or in all pools, oldest first.
    pub async fn requests(
        &mut self,
        pools: &[Queue],
        slug: Option<&str>,
        range: Range,
    ) -> Result<Vec<RequestRow>, StoreError> {
        let mut filter = Filter::default();
        filter.and("SUBSTR(queue, 1, 5) = 'pool:'");
        filter.and_any("queue = ?", pools);
        filter.and_any("slug = ?", slug.as_slice());
        self.all(&range.oldest_first(&mut filter), &filter.params).await
    }

    /// The next request in `queue` that a worker with `labels` can serve.
    pub async fn request_for(
        &mut self,
        queue: &Queue,
        labels: &LabelSet,
    ) -> Result<Option<RequestRow>, StoreError> {
        let column = if labels.has_repo() { "needs" } else { "needs_but_repos" };
        let sql = format!(
            "SELECT {column}, round, number FROM requests WHERE queue = $1 AND {column} >= $2 ORDER BY {column}, round, number LIMIT 1"
        );
        let mut next: Option<(i64, i64)> = None;
        let mut from = Some(LabelSet::default());
        while let Some(floor) = from
            && let Some(mut row) = self.rows(&sql, &[queue, &floor]).await?.pop()
        {
            let needs: LabelSet = row.take("requests.needs")?;
            let place = (row.take("requests.round")?, row.take("requests.number")?);
            if labels.contains(&needs) {
                next = Some(next.map_or(place, |next| next.min(place)));
            }
            from = labels.next_subset_after(&needs);
        }
        let Some((_, number)) = next else { return Ok(None) };
        self.one("WHERE number = $1", &[&number]).await
    }

    /// Up to `limit` of a pool's requests that a worker may be started or woken for now, in turn.
    pub async fn requests_to_spawn(
        &mut self,
        pool: &PoolName,
        slug: Option<&str>,
        only_wakes: bool,
        now: Timestamp,
        limit: i64,
    ) -> Result<Vec<RequestRow>, StoreError> {
        let (queue, mut filter) = (Queue::Pool(pool.clone()), Filter::default());
        filter.and_with("queue = ?", &queue);
        filter.and_with("spawn_after <= ?", &now);
        filter.and_any("slug = ?", slug.as_slice());
        if only_wakes {
            filter.and("needs IS NULL");
        }
        self.all(&filter.page("round, number", &limit), &filter.params).await
    }

    /// Requests whose deadline has come.
    pub async fn due_requests(&mut self, now: Timestamp) -> Result<Vec<RequestRow>, StoreError> {
        self.all(&due(), &[&now]).await
    }

    /// One page of events, oldest first.
    pub async fn queue_events(&mut self, range: Range) -> Result<Vec<QueueEventRow>, StoreError> {
        let mut filter = Filter::default();
        self.all(&range.oldest_first(&mut filter), &filter.params).await
    }

    /// Removes the events from before `time`. The newest always stays, so that numbers are never reused.
    pub async fn forget_queue_events(&mut self, time: Timestamp) -> Result<(), StoreError> {
        let sql = "DELETE FROM queue_events WHERE created_at < $1 AND number < (SELECT MAX(number) FROM queue_events)";
        self.execute(sql, &[&time]).await
    }
}
