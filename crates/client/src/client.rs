//! Sending a request and reading its reply.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use paddock_net::reqwest::{Method, RequestBuilder, Response};
use paddock_net::{Endpoint, EndpointError, Route};
use paddock_protocol::agents::{Page, PageQuery};
use paddock_protocol::{TraceParent, json};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use crate::{ClientError, Refusal, Result};

/// How long an ordinary request may take.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
pub(crate) const PAGE_SIZE: Option<i64> = Some(100);

/// A hub and a key. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    endpoint: Endpoint,
    key: SecretString,
    trace: Option<TraceParent>,
}

impl Client {
    /// A client for a hub that is reached directly. It connects with the first request.
    pub fn connect(url: &str, key: impl Into<SecretString>) -> Result<Self, EndpointError> {
        Ok(Self::new(Endpoint::new(url, &Route::default())?, key.into()))
    }

    /// A client for a hub that needs a proxy or a CA of its own.
    pub fn new(endpoint: Endpoint, key: SecretString) -> Self {
        Self { endpoint, key, trace: None }
    }

    /// Each request passes on the current OpenTelemetry span. This is what it passes on when there is none.
    pub fn in_trace(self, trace: Option<TraceParent>) -> Self {
        Self { trace, ..self }
    }

    /// The hub.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The key.
    pub fn key(&self) -> &SecretString {
        &self.key
    }

    /// A request with no time limit.
    pub(crate) fn open(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let request = self
            .endpoint
            .http()
            .request(method, self.endpoint.url(path.iter().copied()))
            .bearer_auth(self.key.expose_secret());
        match paddock_trace::current().or(self.trace) {
            Some(trace) => request.header(TraceParent::HEADER, trace.to_string()),
            None => request,
        }
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.open(method, path).timeout(REQUEST_TIMEOUT)
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.exchange(request).await?;
        if response.status().is_success() { Ok(response) } else { Err(Refusal::read(response).await.into()) }
    }

    /// Gives the reply whatever its status.
    pub(crate) async fn exchange(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(|source| match source.without_url() {
            source if source.is_connect() => {
                ClientError::Unreachable { endpoint: self.endpoint.as_str().to_owned(), source }
            }
            source => ClientError::Broken(source),
        })
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        Ok(json::from_slice(&self.send(request).await?.bytes().await.map_err(ClientError::Broken)?)?)
    }

    pub(crate) async fn bytes(
        &self,
        request: RequestBuilder,
    ) -> Result<impl Stream<Item = Result<Bytes>> + Send + Unpin + use<>> {
        Ok(self.send(request).await?.bytes_stream().map_err(ClientError::Broken))
    }

    /// Every entry of a `/v1` listing, fetched a page at a time.
    pub(crate) fn list<'a, T: DeserializeOwned + 'a>(
        &'a self,
        path: Vec<&'a str>,
    ) -> impl Stream<Item = Result<T>> + 'a {
        paged(move |cursor| {
            let request = self.request(Method::GET, &path).query(&PageQuery { limit: PAGE_SIZE, cursor });
            self.json(request)
        })
    }
}

/// Follows `fetch`'s cursors from the first page to the last.
pub(crate) fn paged<T, Fetch>(mut fetch: impl FnMut(Option<String>) -> Fetch) -> impl Stream<Item = Result<T>>
where
    Fetch: Future<Output = Result<Page<T>>>,
{
    let pages = stream::try_unfold(Some(None), move |cursor| {
        let page = cursor.map(&mut fetch);
        async move {
            let Some(page) = page else { return Ok::<_, ClientError>(None) };
            let Page { items, next_cursor } = page.await?;
            Ok(Some((
                stream::iter(items.into_iter().map(Ok)),
                next_cursor.filter(|next| !next.is_empty()).map(Some),
            )))
        }
    });
    pages.try_flatten()
}
