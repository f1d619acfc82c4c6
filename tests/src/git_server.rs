//! Real git behind HTTP on loopback, with LFS. A token opens one repository, and only `public/*` needs none.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::Engine;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_util::io::ReaderStream;

use crate::{Agent, Backend, Hub, Origin, Run, Stage, WorkerCommand};

/// A request's path and token.
type Seen = (String, Option<String>);

pub struct GitServer {
    origin: Origin,
    seen: Arc<Mutex<Vec<Seen>>>,
    stage: Stage,
}

impl GitServer {
    pub fn start() -> Self {
        let (stage, seen) = (Stage::default(), Arc::<Mutex<Vec<_>>>::default());
        let (top, log) = (stage.path(""), Arc::clone(&seen));
        let answer = async move |head: Parts, body: Bytes| {
            let token = token_in(&head);
            let is_download =
                body.windows(5).any(|word| word == b"want ") || head.uri.path().contains("/lfs/files/");
            log.lock().unwrap().push((
                format!("{}{}", head.uri.path(), if is_download { " download" } else { "" }),
                token.clone(),
            ));
            respond(top, head, token, body).await
        };
        let router = Router::new().fallback(answer).layer(axum::extract::DefaultBodyLimit::disable());
        fs::create_dir(stage.path("tokens")).unwrap();
        Self { origin: Origin::serve(router), seen, stage }
    }

    pub fn host(&self) -> String {
        format!("http://{}", self.origin.address)
    }

    pub fn url(&self, repo: &str) -> String {
        format!("{}/{repo}.git", self.host())
    }

    /// Runs a script in the upstream checkout of `repo`, commits what it leaves, and pushes everything.
    #[track_caller]
    pub fn commit(&self, repo: &str, script: &str) -> String {
        let bare = self.at(&format!("served/{repo}.git"));
        self.sh(&format!(
            "git init -q --bare {bare}; git init -q {repo}; cd {repo}; {script}
             git add --all; git commit -q --allow-empty -m Change; git push -q --no-verify --force --mirror {bare}; git rev-parse HEAD"
        ))
    }

    /// A hub that mints tokens for this server by a command.
    pub fn hub(&self, backend: Backend) -> Hub {
        self.hub_with(backend, &self.token_source())
    }

    /// The configuration of such a hub.
    pub fn token_source(&self) -> String {
        let mint = format!(
            r#"file=$(mktemp {}/minted-XXXXXXXXXX); echo "$PADDOCK_REPO" >$file; echo ${{file##*/}}"#,
            self.at("tokens")
        );
        format!("[[scm]]\nurl = '{}'\ncommand = '{mint}'\n", self.host())
    }

    pub fn hub_with(&self, backend: Backend, config: &str) -> Hub {
        let hub = Hub::on(backend, &["--config", self.write("hub.toml", config).to_str().unwrap()]);
        hub.set(json!({"mintScmTokens": true}));
        hub
    }

    pub fn expire_tokens(&self) {
        self.command("sh").args(["-c", "rm -f ../tokens/*"]).succeed();
    }

    /// The tokens that have come with requests whose path has `words`, since the last look. A request that gets
    /// objects has `download` after its path.
    pub fn take_requests(&self, words: &str) -> Vec<Option<String>> {
        self.seen
            .lock()
            .unwrap()
            .drain(..)
            .filter(|(path, _)| path.contains(words))
            .map(|(_, token)| token)
            .collect()
    }
}

impl Deref for GitServer {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Hub {
    /// A worker of the pool `any`, which clones.
    pub fn cloner(&self) -> WorkerCommand<'_> {
        self.worker().pool(Some("any")).args(["--clone-git-repos"])
    }

    /// An agent in that pool.
    #[track_caller]
    #[expect(clippy::needless_pass_by_value, reason = "callers write `json!` in place")]
    pub fn agent_on(&self, repos: Value) -> Agent {
        Agent::create(&self.api, json!({"env": {"type": "pool", "name": "any"}, "repos": repos}))
    }
}

fn token_in(head: &Parts) -> Option<String> {
    let encoded = head.headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
    let login = String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).ok()?).ok()?;
    Some(login.split_once(':')?.1.to_owned())
}

async fn respond(top: PathBuf, head: Parts, token: Option<String>, body: Bytes) -> Response {
    let parts: Vec<_> = head.uri.path().splitn(4, '/').collect();
    let [_, owner, name, rest] = parts[..] else { return StatusCode::NOT_FOUND.into_response() };
    let repo = format!("{owner}/{}", name.trim_end_matches(".git"));
    let opened = token.and_then(|token| fs::read_to_string(top.join("tokens").join(token)).ok());
    if owner != "public" && opened.is_none_or(|opened| !opened.lines().any(|line| line == repo)) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"git\"")])
            .into_response();
    }
    let store = top.join("work").join(&repo).join(".git/lfs/objects");
    match rest.strip_prefix("info/lfs/") {
        Some("objects/batch") => {
            let mut batch: Value = serde_json::from_slice(&body).unwrap();
            let (operation, host) = (
                batch["operation"].as_str().unwrap().to_owned(),
                head.headers[header::HOST].to_str().unwrap(),
            );
            for object in batch["objects"].as_array_mut().unwrap() {
                object["actions"] = json!({&operation: {"href": format!("http://{host}/{repo}.git/info/lfs/files/{}", crate::text(&object["oid"]))}});
            }
            (
                [(header::CONTENT_TYPE, "application/vnd.git-lfs+json")],
                Json(json!({"objects": batch["objects"]})),
            )
                .into_response()
        }
        Some(file) => file
            .strip_prefix("files/")
            .and_then(|id| large_file(&store, id, &head.method, &body))
            .ok_or(StatusCode::NOT_FOUND)
            .into_response(),
        None => run_backend(&top.join("served"), &format!("/{repo}.git/{rest}"), &head, body).await,
    }
}

fn large_file(store: &Path, id: &str, method: &Method, body: &[u8]) -> Option<Vec<u8>> {
    let dir = store.join(&id[..2]).join(&id[2..4]);
    if method == Method::PUT {
        return fs::create_dir_all(&dir)
            .and_then(|()| fs::write(dir.join(id), body))
            .ok()
            .map(|()| Vec::new());
    }
    fs::read(dir.join(id)).ok()
}

async fn run_backend(served: &Path, path: &str, head: &Parts, body: Bytes) -> Response {
    let mut git = tokio::process::Command::new("git");
    git.arg("http-backend")
        .env("GIT_PROJECT_ROOT", served)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REMOTE_USER", "test");
    git.env("REQUEST_METHOD", head.method.as_str())
        .env("PATH_INFO", path)
        .env("QUERY_STRING", head.uri.query().unwrap_or_default());
    for (variable, name) in [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ] {
        git.envs(head.headers.get(name).map(|value| (variable, value.to_str().unwrap())));
    }
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut output) = (git.stdin.take().unwrap(), BufReader::new(git.stdout.take().unwrap()));
    tokio::spawn(async move { input.write_all(&body).await });
    let (mut response, mut line) = (Response::builder(), String::new());
    while output.read_line(&mut line).await.is_ok()
        && let Some((name, value)) = line.trim_end().split_once(": ")
    {
        response = if name == "Status" { response.status(&value[..3]) } else { response.header(name, value) };
        line.clear();
    }
    response.body(Body::from_stream(ReaderStream::with_capacity(output, 64 << 10))).unwrap()
}
