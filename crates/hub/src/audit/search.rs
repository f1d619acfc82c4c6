//! Reading the audit log, a stretch at a time so that calls go on meanwhile.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;

use futures_util::{Stream, stream};
use paddock_protocol::agents::{Page, PageQuery};
use paddock_protocol::audit::{ActorKind, AuditActor, AuditEntry, AuditFilter};
use paddock_protocol::{KeyId, PrincipalId};
use paddock_store::{AuditRow, AuditSearch, Session};
use serde_json::Value;

use crate::paging::Paging;
use crate::{Caller, HubError, Result};

/// How many entries one query reads at most, which takes about a millisecond.
const STRETCH: i64 = 5000;
const EXPORT_BATCH: i64 = 200;

impl Caller {
    /// One page of the audit log, newest first.
    pub async fn audit(&self, filter: &AuditFilter, query: &PageQuery) -> Result<Page<AuditEntry>> {
        let mut reader = self.read_audit(filter, true).await?;
        let (paging, mut entries) = (Paging::of(query)?, Vec::new());
        let range = paging.range();
        if let Some(past) = range.past {
            reader.unread = *reader.unread.start()..=past.saturating_sub(1).min(*reader.unread.end());
        }
        while let Ok(wanted @ 1..) = i64::try_from(entries.len()).map(|found| range.limit - found)
            && let Some(found) = reader.next(wanted).await?
        {
            entries.extend(found);
        }
        Ok(paging.page(entries, |entry| entry.id))
    }

    /// The audit log as far as it goes now, oldest first, in batches.
    pub async fn export_audit(
        &self,
        filter: &AuditFilter,
    ) -> Result<impl Stream<Item = Result<Vec<AuditEntry>>> + Send + use<>> {
        Ok(stream::try_unfold(self.read_audit(filter, false).await?, async |mut reader| {
            Ok(reader.next(EXPORT_BATCH).await?.map(|entries| (entries, reader)))
        }))
    }

    async fn read_audit(&self, filter: &AuditFilter, is_newest_first: bool) -> Result<Reader> {
        self.require_admin()?;
        if self.is_limited() {
            return Err(self.refusal("role_forbidden", "a key that is not limited to pools or repositories"));
        }
        if [&filter.actor, &filter.target].into_iter().flatten().any(|text| text.contains('\0')) {
            return Err(HubError::invalid("`actor` and `target` cannot hold a NUL"));
        }
        let search = AuditSearch { actions: filter.actions()?, filter: filter.clone(), is_newest_first };
        let (first, last) = self.read().await?.audit_numbers().await?.into_inner();
        let first = first.max(filter.after_id.unwrap_or(0).saturating_add(1));
        Ok(Reader { caller: self.clone(), search, unread: first..=last, actors: HashMap::new() })
    }
}

struct Reader {
    caller: Caller,
    search: AuditSearch,
    unread: RangeInclusive<i64>,
    actors: HashMap<(PrincipalId, Option<KeyId>), AuditActor>,
}

impl Reader {
    /// From one to `limit` more entries, or `None` at the end.
    async fn next(&mut self, limit: i64) -> Result<Option<Vec<AuditEntry>>> {
        while !self.unread.is_empty() {
            tokio::task::yield_now().await;
            let (first, last) = self.unread.clone().into_inner();
            let (stretch, far_end) = if self.search.is_newest_first {
                (first.max(last - STRETCH)..=last, last - STRETCH)
            } else {
                (first..=last.min(first + STRETCH), first + STRETCH)
            };
            let mut store = self.caller.read().await?;
            let rows = store.search_audit(&self.search, stretch, limit).await?;
            let is_cut_short = i64::try_from(rows.len()) == Ok(limit);
            let reached = rows.last().filter(|_| is_cut_short).map_or(far_end, |row| row.number);
            self.unread = if self.search.is_newest_first { first..=reached - 1 } else { reached + 1..=last };
            let mut entries = Vec::new();
            for row in rows {
                entries.push(self.view(&mut store, row).await?);
            }
            if !entries.is_empty() {
                return Ok(Some(entries));
            }
        }
        Ok(None)
    }

    async fn view(&mut self, store: &mut Session, row: AuditRow) -> Result<AuditEntry> {
        let keyless = |kind, name| AuditActor { kind, name, principal_id: None, key_id: None, via: None };
        let actor = match (row.principal, row.operator) {
            (Some(principal), _) => match self.actors.entry((principal, row.key_id.clone())) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new.insert(view_actor(store, principal, row.key_id).await?).clone(),
            },
            (None, Some(login)) => keyless(ActorKind::Operator, login),
            (None, None) => keyless(ActorKind::Hub, "hub".into()),
        };
        Ok(AuditEntry {
            id: row.number,
            created_at: row.created_at,
            actor,
            action: row.action,
            target: row.target,
            agent_id: row.agent_id,
            pool: row.pool,
            worker_id: row.worker_id,
            details: if let Value::Object(details) = row.details.0 {
                details
            } else {
                serde_json::Map::new()
            },
        })
    }
}

/// A principal is never deleted or renamed, so its name need not be in each entry.
async fn view_actor(store: &mut Session, id: PrincipalId, key_id: Option<KeyId>) -> Result<AuditActor> {
    let principal = store.principal(id).await?.ok_or_else(|| HubError::missing("principals"))?;
    let key = match &key_id {
        Some(id) => store.key(id).await?,
        None => None,
    };
    let via = match key.as_ref().filter(|key| key.principal != id) {
        Some(key) => {
            store.principal(key.principal).await?.and_then(|owner| owner.name).or(Some(key.name.clone()))
        }
        None => None,
    };
    let key_name = key.filter(|_| via.is_none()).map(|key| key.name);
    Ok(AuditActor {
        kind: if principal.is_member { ActorKind::Member } else { ActorKind::ServiceAccount },
        name: principal.name.or(key_name).unwrap_or_else(|| id.service_account_id()),
        principal_id: Some(id),
        key_id,
        via,
    })
}
