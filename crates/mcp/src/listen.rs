//! Telling a client that its tools have changed, as they do when its seat's servers come up.

use axum::response::Response;
use futures_util::{StreamExt, stream};
use paddock_hub::Session;
use serde_json::{Value, json};

use crate::message::Message;
use crate::reply::{Refusal, events};

/// `subscription` is the request that asked for it, in the revision that has one.
pub(crate) async fn to_tools(
    session: Session,
    holds: bool,
    subscription: Option<Message>,
) -> Result<Response, Refusal> {
    let is_wanted =
        subscription.as_ref().is_none_or(|asked| asked.params["notifications"]["toolsListChanged"] == true);
    let params = subscription
        .as_ref()
        .map_or(json!({}), |asked| json!({"_meta": {"io.modelcontextprotocol/subscriptionId": asked.id}}));
    let notification =
        |method: &str, params: &Value| json!({"jsonrpc": "2.0", "method": method, "params": params});
    let acknowledgement = subscription.map(|_| {
        let mut params = params.clone();
        params["notifications"] = if is_wanted { json!({"toolsListChanged": true}) } else { json!({}) };
        notification("notifications/subscriptions/acknowledged", &params)
    });
    let news = notification("notifications/tools/list_changed", &params);
    let changes = stream::unfold((session.watch(holds).await?, None), async |(mut watch, known)| {
        loop {
            let tools = watch.changed().await?.tools().await.ok();
            if tools != known {
                return Some(((), (watch, tools)));
            }
        }
    });
    Ok(events(
        stream::iter(acknowledgement)
            .chain(changes.filter_map(move |()| std::future::ready(is_wanted.then(|| news.clone())))),
    ))
}
