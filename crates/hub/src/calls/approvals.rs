//! Calls that a hook wants a person to decide on.
//!
//! The worker holds such a call, and asks again on every link. It runs the tool only once the approval is on disk.

use std::time::Duration;

use paddock_protocol::agents::{Page, PageQuery};
use paddock_protocol::audit::Action;
use paddock_protocol::calls::{Approval, Call, CallError, CallStatus, Decision, PendingApproval};
use paddock_protocol::link::Reply;
use paddock_protocol::{AgentId, CallId};
use paddock_store::{CallRow, ClaimRow, Deed, Json};
use serde_json::{Value, json};

use crate::change::{Change, Effect};
use crate::paging::Paging;
use crate::relay::CallWatch;
use crate::{Caller, Fault, Hub, HubError, Result};

const MAX_REASON_CHARACTERS: usize = 2000;

impl Caller {
    /// One page of the calls that wait for an approval, oldest first: the caller's own, or all for an admin.
    pub async fn approvals(&self, query: &PageQuery) -> Result<Page<PendingApproval>> {
        self.require_agents()?;
        let (paging, mut store) = (Paging::of(query)?, self.read().await?);
        let owner = (!self.is_admin()).then_some(self.credential.principal);
        let page =
            paging.page(store.calls_awaiting_approval(owner, paging.range()).await?, |call| call.number);
        let mut items = Vec::new();
        for call in page.items {
            if let (Ok(_), Some(Json(approval))) =
                (self.own_agent(&mut store, &call.agent_id).await, call.approval)
            {
                items.push(PendingApproval {
                    agent_id: call.agent_id,
                    call_id: call.id,
                    tool: call.tool,
                    approval,
                });
            }
        }
        Ok(Page { items, next_cursor: page.next_cursor })
    }

    /// Lets a call run. Repeating it changes nothing.
    pub async fn approve(&self, agent: &AgentId, id: &CallId, decision: Decision) -> Result<Call> {
        self.decide(agent, id, true, decision).await
    }

    /// Ends a call without running it. Repeating it changes nothing.
    pub async fn deny(&self, agent: &AgentId, id: &CallId, decision: Decision) -> Result<Call> {
        self.decide(agent, id, false, decision).await
    }

    async fn decide(&self, agent: &AgentId, id: &CallId, approves: bool, decision: Decision) -> Result<Call> {
        let mut change = self.change().await?;
        let call = self.own_call(&mut change.store, agent, id).await?;
        let refuse = |why: String| Err(Fault::Conflict.error("not_awaiting_approval", why));
        let Some(approval) = &call.approval else {
            return refuse(format!("no hook has asked about this call; it is {}", call.status));
        };
        if approval.needs_admin && !self.is_admin() {
            return Err(self.refusal(
                "team_admin_required",
                "an admin key, because a team or enterprise hook has asked",
            ));
        }
        if call.deadline.is_some_and(|deadline| deadline > change.now) {
            self.record_decision(&mut change, &call, approves, &decision).await?;
            let who =
                change.store.principal(self.credential.principal).await?.and_then(|principal| principal.name);
            let who = who.unwrap_or_else(|| format!("the holder of {}", self.credential.key.id));
            let reason = decision
                .reason
                .map(|reason| format!(": {}", reason.chars().take(MAX_REASON_CHARACTERS).collect::<String>()))
                .unwrap_or_default();
            if approves {
                change.note(agent, "approved", format!("{who} approved call `{id}`{reason}")).await?;
                change.save(&CallRow { deadline: None, is_approved: true, ..call }).await?;
                change.then(Effect::CallChanged(agent.clone(), id.clone()));
            } else {
                change.refuse_call(call, &format!("{who} denied it{reason}")).await?;
            }
        } else if call.is_approved != approves {
            let past = if call.is_approved {
                "has been approved"
            } else {
                "has been denied or cancelled, or its approval has expired"
            };
            return refuse(format!("the call {past}"));
        }
        change.commit().await?;
        self.get_call(agent, id, Duration::ZERO).await
    }

    async fn record_decision(
        &self,
        change: &mut Change,
        call: &CallRow,
        approves: bool,
        decision: &Decision,
    ) -> Result<()> {
        let agent = change.agent(&call.agent_id).await?;
        // Hooks may have changed the input since the call was made.
        let input = call.approval.as_ref().map_or(&Value::Null, |approval| &approval.input);
        let mut details = change.describe_call(&agent, call, input).await?;
        if let Some(reason) = &decision.reason {
            details["reason"] = json!(change.excerpt(&agent, reason).await?);
        }
        let action = if approves { Action::CallApproved } else { Action::CallDenied };
        self.record_on_call(change, call, Deed::new(action).with(details)).await
    }
}

impl Change {
    /// Ends a call that waits for an approval.
    pub(crate) async fn refuse_call(&mut self, call: CallRow, why: &str) -> Result<()> {
        self.make_durable();
        self.note(&call.agent_id, "denied", format!("call `{}` was not run: {why}", call.id)).await?;
        let asked =
            call.approval.as_ref().map(|approval| format!("{}\n", approval.message)).unwrap_or_default();
        self.end_call(call, CallError::denied(format!("the call was not run: {asked}{why}")).into()).await
    }
}

impl Hub {
    /// Records a worker's request for an approval, unless it has been, and waits for the decision.
    pub(crate) async fn await_approval(
        &self,
        claim: &ClaimRow,
        id: &CallId,
        input: Value,
        message: String,
        needs_admin: bool,
    ) -> Result<Reply<()>> {
        let mut watch = CallWatch::new(self, &claim.agent_id, id);
        loop {
            let mut change = Change::begin(self).await?;
            let call = change.store.call(&claim.agent_id, id).await?;
            let Some(call) = call.filter(|call| {
                call.status == CallStatus::Running
                    && call.claim_id.as_ref() == Some(&claim.id)
                    && !call.is_cancelled
            }) else {
                return Ok(Err(CallError::denied("the call was not approved")));
            };
            let is_approved = call.is_approved;
            if call.approval.is_none() {
                let expires_at = change.now
                    + Duration::from_secs(change.store.settings().await?.approval_timeout_seconds.into());
                let who = if needs_admin { "an admin" } else { "its owner or an admin" };
                change
                    .note(
                        &claim.agent_id,
                        "approval_requested",
                        format!("call `{id}` waits for {who}: {message}"),
                    )
                    .await?;
                let approval =
                    Approval { message: message.clone(), input: input.clone(), needs_admin, expires_at };
                change
                    .save(&CallRow { approval: Some(Json(approval)), deadline: Some(expires_at), ..call })
                    .await?;
                change.then(Effect::CallChanged(claim.agent_id.clone(), id.clone()));
            }
            // A commit also waits until an approval that has just been given is on disk.
            change.commit().await?;
            if is_approved {
                return Ok(Ok(()));
            }
            watch.changed().await.ok_or_else(HubError::stopping)?;
        }
    }
}
