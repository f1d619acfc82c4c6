//! The dashboard over plain HTTP, as a browser with no script would use it.

use reqwest::header::{COOKIE, SET_COOKIE};
use reqwest::{Method, RequestBuilder, redirect};

use crate::{Api, Reply};

#[derive(Clone)]
pub struct Visitor {
    pub url: String,
    /// The `Cookie` header. It is empty if signing in has failed.
    pub cookie: String,
    pub form_token: String,
    http: reqwest::Client,
}

impl Visitor {
    pub fn signed_out(url: &str) -> Self {
        let http = Api::client().redirect(redirect::Policy::none()).build().unwrap();
        Self { url: url.to_owned(), cookie: String::new(), form_token: String::new(), http }
    }

    /// Tries to sign in with the key of `api`.
    pub fn with_key(api: &Api) -> Self {
        let stranger = Self::signed_out(&api.url);
        stranger.after(&stranger.post("/sign-in", &[("key", &api.key)]))
    }

    /// Itself with the session that `reply` has given it, if any.
    pub fn after(&self, reply: &Reply) -> Self {
        let cookie = reply.headers.get(SET_COOKIE).and_then(|line| line.to_str().unwrap().split(';').next());
        let visitor = Self { cookie: cookie.unwrap_or_default().to_owned(), ..self.clone() };
        let page = visitor.get("").text();
        let token = page.split(r#"name="csrf" value=""#).nth(1).and_then(|rest| rest.split('"').next());
        Self { form_token: token.unwrap_or_default().to_owned(), ..visitor }
    }

    /// `path` is below `/dashboard`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/dashboard{path}", self.url)).header(COOKIE, &self.cookie)
    }

    pub fn get(&self, path: &str) -> Reply {
        Api::send(self.request(Method::GET, path))
    }

    /// The markup of a page that must be there.
    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let reply = self.get(path);
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.text()
    }

    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let fields = [fields, &[("csrf", &self.form_token)]].concat();
        let encoded = reqwest::Url::parse_with_params(&self.url, fields).unwrap();
        self.request(Method::POST, path).body(encoded.query().unwrap().to_owned())
    }

    pub fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        Api::send(self.form(path, fields))
    }

    /// Sends a form that must work, and gives where it leads below `/dashboard`.
    #[track_caller]
    pub fn submit(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let reply = self.post(path, fields);
        assert_eq!(reply.status, 303, "{}", reply.text());
        reply.headers["location"].to_str().unwrap().strip_prefix("/dashboard").unwrap().to_owned()
    }
}
