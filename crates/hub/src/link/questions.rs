//! Answering what a worker's seats ask. An answer may take an hour, so each has a task of its own.

use paddock_protocol::calls::CallError;
use paddock_protocol::json;
use paddock_protocol::link::{Answer, Ask, Frame, Question, Reply};
use paddock_store::ClaimRow;
use serde::Serialize;

use super::reports::Admitted;
use crate::{Hub, Result};

impl Admitted {
    pub(super) async fn asked(&self, ask: Ask) -> Result<()> {
        let claim = self.own_claim(&mut self.hub.0.store.read().await?, &ask.claim).await?;
        let turn = self.open_questions.clone().try_acquire_owned();
        let (hub, link) = (self.hub.clone(), self.link.clone());
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(async move {
            let answered = match (claim, json::from_slice(ask.question.as_bytes()), &turn) {
                (Some(claim), Ok(question), Ok(_)) => hub.answer(&claim, question).await,
                (None, ..) => Ok(refusal("the seat's claim has ended")),
                (_, Err(_), _) => {
                    Ok(refusal("the hub does not understand the worker's question; upgrade the hub"))
                }
                (.., Err(_)) => Ok(refusal("the worker has too many questions open")),
            };
            match answered {
                Ok(reply) => link.send(Frame::Answer(Answer { number: ask.number, reply })),
                // The worker asks again on its next link.
                Err(error) if error.is_hubs_own() => {
                    tracing::warn!(error = &error as &dyn std::error::Error, "could not answer a worker");
                    link.close();
                }
                Err(error) => {
                    link.send(Frame::Answer(Answer { number: ask.number, reply: refusal(&error.message) }));
                }
            }
        }));
        Ok(())
    }
}

impl Hub {
    async fn answer(&self, claim: &ClaimRow, question: Question) -> Result<String> {
        Ok(match question {
            Question::Approval { call, input, message, needs_admin } => {
                encode(&self.await_approval(claim, &call, input, message, needs_admin).await?)
            }
            Question::Server(name) => encode(
                &self.remote_server(claim, &name).await?.map(|remote| remote.http.endpoint().to_owned()),
            ),
            Question::Relay { call, input, timeout_seconds } => {
                encode(&self.relay(claim, &call, input, timeout_seconds).await?)
            }
        })
    }
}

fn encode<T: Serialize>(reply: &Reply<T>) -> String {
    json::to_string(reply)
}

fn refusal(why: &str) -> String {
    encode::<()>(&Err(CallError::tool(why)))
}
