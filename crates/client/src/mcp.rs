//! Passing MCP messages to the hub's `/mcp`, for a program that speaks to its own client some other way.

use std::future::ready;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use paddock_net::reqwest::{Method, RequestBuilder, Response, header};
use paddock_protocol::mcp::VERSION_KEY;
use paddock_protocol::{CallId, json};
use serde_json::Value;
use sse_stream::SseStream;

use crate::{Client, ClientError, Refusal, Result};

/// One MCP session on a hub, with an agent of its own.
#[derive(Clone, Debug)]
pub struct McpSession {
    client: Client,
    query: Vec<(&'static str, String)>,
}

impl Client {
    /// A new session, for the place that `query` names as the URL of `/mcp` would. Making it sends nothing.
    pub fn mcp_session(&self, mut query: Vec<(&'static str, String)>) -> McpSession {
        query.push(("session", CallId::random().to_string()));
        McpSession { client: self.clone(), query }
    }
}

impl McpSession {
    /// Sends a message of any revision, and gives the hub's messages in return. A JSON-RPC error is one of those.
    pub async fn send(&self, message: &Value) -> Result<BoxStream<'static, Result<Value>>> {
        let mut request = self.request(Method::POST).json(message);
        if let Some(revision) = message["params"]["_meta"][VERSION_KEY].as_str() {
            let fields = [
                ("mcp-protocol-version", Some(revision)),
                ("mcp-method", message["method"].as_str()),
                ("mcp-name", message["params"]["name"].as_str()),
            ];
            for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?))) {
                let is_plain = value.bytes().all(|byte| byte.is_ascii_graphic()) && !value.starts_with("=?");
                request = request.header(
                    name,
                    if is_plain {
                        value.to_owned()
                    } else {
                        format!("=?base64?{}?=", STANDARD.encode(value))
                    },
                );
            }
        }
        let response = self.client.exchange(request).await?;
        match response.status().as_u16() {
            202 => Ok(stream::empty().boxed()),
            200 | 400 | 404 => Ok(messages(response)),
            _ => Err(Refusal::read(response).await.into()),
        }
    }

    /// The hub's notifications. Soon after this is dropped, or its process dies, the agent's claim ends.
    pub async fn hold(&self) -> Result<BoxStream<'static, Result<Value>>> {
        self.client.send(self.request(Method::GET).query(&[("hold", true)])).await.map(messages)
    }

    /// Stops the session's calls, and ends its agent's claim.
    pub async fn close(&self) -> Result<()> {
        self.client.send(self.request(Method::DELETE)).await.map(drop)
    }

    fn request(&self, method: Method) -> RequestBuilder {
        self.client
            .open(method, &["mcp"])
            .query(&self.query)
            .header(header::ACCEPT, "application/json, text/event-stream")
    }
}

fn messages(response: Response) -> BoxStream<'static, Result<Value>> {
    if response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_none_or(|kind| !kind.as_bytes().starts_with(b"text/event-stream"))
    {
        return stream::once(async {
            Ok(json::from_slice(&response.bytes().await.map_err(ClientError::Broken)?)?)
        })
        .boxed();
    }
    // A stream that breaks just ends. Whoever waits for a reply sees that none came.
    let events =
        SseStream::from_bytes_stream(response.bytes_stream()).take_while(|event| ready(event.is_ok()));
    let data = events
        .filter_map(|event| ready(event.ok().and_then(|event| event.data).filter(|data| !data.is_empty())));
    data.map(|data| json::from_slice(data.as_bytes())).err_into().boxed()
}
