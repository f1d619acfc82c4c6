//! Plain HTTP, as a script in any language would use it.

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::block_on;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub key: String,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The body, which must come with this status.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        self.json()
    }
}

/// A reply whose body is read as it comes.
pub struct Body {
    pub status: u16,
    response: Response,
    unread: Vec<u8>,
}

impl Body {
    /// The next bytes, `None` at a clean end, and an error if the stream was cut.
    pub fn chunk(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        if !self.unread.is_empty() {
            return Ok(Some(std::mem::take(&mut self.unread)));
        }
        Ok(block_on(self.response.chunk())?.map(Vec::from))
    }

    /// The text up to the next `separator`.
    pub fn until(&mut self, separator: &str) -> String {
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.chunk().unwrap().expect("the stream ended early"));
            if let Some(at) = bytes.windows(separator.len()).position(|window| window == separator.as_bytes())
            {
                self.unread = bytes.split_off(at).split_off(separator.len());
                return String::from_utf8(bytes).unwrap();
            }
        }
    }

    pub fn rest(mut self) -> Vec<u8> {
        std::iter::from_fn(|| self.chunk().unwrap()).collect::<Vec<_>>().concat()
    }
}

impl Api {
    pub fn new(url: &str, key: &str) -> Self {
        Self { url: url.to_owned(), key: key.to_owned(), http: Self::client().build().unwrap() }
    }

    pub(crate) fn client() -> reqwest::ClientBuilder {
        // Tests restart hubs, and must not pick up a connection to the last one.
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .read_timeout(crate::PATIENCE * 3)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.bare(method, path).bearer_auth(&self.key)
    }

    /// A request with no credential.
    pub fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Reply {
        Self::send(self.request(Method::GET, path))
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers write `json!` in place")]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        Self::send(self.request(Method::POST, path).json(&body))
    }

    #[expect(clippy::needless_pass_by_value, reason = "callers write `json!` in place")]
    pub fn put(&self, path: &str, body: Value) -> Reply {
        Self::send(self.request(Method::PUT, path).json(&body))
    }

    pub fn with_body(&self, method: Method, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        Self::send(self.request(method, path).body(body))
    }

    pub fn delete(&self, path: &str) -> Reply {
        Self::send(self.request(Method::DELETE, path))
    }

    pub fn send(request: RequestBuilder) -> Reply {
        let body = Self::open(request);
        Reply { status: body.status, headers: body.response.headers().clone(), bytes: body.rest() }
    }

    pub fn open(request: RequestBuilder) -> Body {
        let response = block_on(async { request.send().await }).unwrap();
        Body { status: response.status().as_u16(), response, unread: Vec::new() }
    }
}
