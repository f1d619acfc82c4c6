//! The dashboard, as far as it needs no browser. `roles.rs` has who may use each route.

use paddock_tests::{Agent, Api, Hub, Run, Stage, Visitor, assert_has, eventually, text, until};
use reqwest::Method;
use serde_json::{Value, json};

use super::BACKEND;

/// What comes between the first `before` and the next `after`.
#[track_caller]
fn between<'a>(page: &'a str, before: &str, after: &str) -> &'a str {
    let rest = page.split_once(before).unwrap_or_else(|| panic!("expected {before:?} in:\n{page}")).1;
    rest.split(after).next().unwrap()
}

#[test]
fn a_session_is_not_the_key_outlives_the_hub_and_dies_with_the_key() {
    let mut hub = Hub::on(BACKEND, &[]);
    let (admin, stranger) = (hub.key("admin"), Visitor::signed_out(&hub.api.url));
    let refused = stranger.get("/agents?view=queued");
    assert_eq!(
        (refused.status, between(&refused.text(), r#"name="next" value=""#, "\"")),
        (401, "/dashboard/agents?view=queued")
    );
    assert_has!(stranger.post("/sign-in", &[("key", "pdk_wrong")]).text(), "does not know the key");
    assert_eq!(stranger.submit("/sign-in", &[("key", &admin.key), ("next", "//example.com")]), "");

    let reply = stranger.post("/sign-in", &[("key", &admin.key)]);
    assert_has!(
        reply.headers["set-cookie"].to_str().unwrap(),
        "; HttpOnly",
        "; SameSite=Lax",
        "; Path=/dashboard;"
    );
    let (first, second) = (stranger.after(&reply), Visitor::with_key(&admin));
    let session = first.cookie.split_once('=').unwrap().1;
    assert!(session != admin.key && !hub.stores(session) && !first.page("/keys").contains(session));
    assert_eq!(Api::new(&hub.api.url, session).get("/v1/me").status, 401);
    assert_eq!(stranger.post("/sign-in", &[("key", session)]).status, 401);
    let mut with_key_as_cookie = first.clone();
    with_key_as_cookie.cookie = first.cookie.replace(session, &admin.key);
    assert_eq!(with_key_as_cookie.get("").status, 401);

    hub.crash_and_restart();
    second.submit("/sign-out", &[]);
    assert_eq!([first.get("").status, second.get("").status], [200, 401]);
    assert_has!(first.page("/audit?action=dashboard"), "<code>dashboard.signed_in</code>");
    hub.on_store(&["keys", "revoke", &admin.key]).succeed();
    assert_eq!(first.get("").status, 401);
}

#[test]
fn dev_prints_a_link_that_works_once() {
    let stage = Stage::default();
    let mut dev = stage.paddock(["dev", "--listen", "127.0.0.1:0"]).start();
    let link = dev.says("works once: ");
    let (url, path) = link.split_once("/dashboard").unwrap();
    let stranger = Visitor::signed_out(url);
    assert_eq!(Api::new(url, path.split_once('=').unwrap().1).get("/v1/me").status, 401);
    let visitor = stranger.after(&stranger.get(path));
    assert_has!(visitor.page(""), "dev-admin");
    assert_has!(stranger.get(path).text(), "has been used");
    assert_eq!(visitor.get(path).status, 303);
}

#[test]
fn forms_from_elsewhere_do_nothing_and_pages_forbid_what_is_not_theirs() {
    let hub = Hub::on(BACKEND, &[]);
    let admin = hub.key("admin");
    let (visitor, mut forger) = (Visitor::with_key(&admin), Visitor::with_key(&admin));
    forger.cookie.clone_from(&visitor.cookie);
    assert_eq!(forger.post("/agents", &[]).status, 403);
    let from =
        |path, name, value: &str| Api::send(visitor.form(path, &[("key", &admin.key)]).header(name, value));
    for path in ["/agents", "/sign-in"] {
        for (name, value) in
            [("origin", "http://127.0.0.1:1"), ("origin", "null"), ("sec-fetch-site", "same-site")]
        {
            assert_eq!(from(path, name, value).status, 403, "{path} from {value}");
        }
    }
    assert_eq!(admin.get("/v1/agents").is(200)["items"], json!([]));
    assert_eq!(from("/agents", "origin", &hub.api.url).status, 303);
    let behind_tls = from("/sign-in", "origin", &hub.api.url.replace("http:", "https:"));
    assert_has!(behind_tls.headers["set-cookie"].to_str().unwrap(), "; Secure");

    for reply in [visitor.get(""), visitor.get("/missing"), visitor.get("/sign-in")] {
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert_has!(
            policy,
            "default-src 'none'",
            "script-src 'nonce-",
            "frame-ancestors 'none'",
            "trusted-types 'none'"
        );
        assert!(!policy.contains("unsafe") && reply.headers["cache-control"] == "no-store");
    }
}

#[test]
fn members_see_only_their_own() {
    let hub = Hub::on(BACKEND, &[]);
    let [ann, bob] =
        ["ann", "bob"].map(|name| hub.key(&format!("user --user {name}@example.com --name {name}s-key")));
    let _machines = [(&ann, "anns-laptop"), (&bob, "bobs-laptop")].map(|(owner, name)| {
        hub.worker().pool(None).root(name).env("CURSOR_API_KEY", &owner.key).args(["--name", name]).start()
    });
    for (owner, name) in [(&ann, "anns-agent"), (&bob, "bobs-agent"), (&bob, "bobs-other")] {
        Agent::create(owner, json!({"name": name}));
    }
    let (admin, ann) = (Visitor::with_key(&hub.key("admin")), Visitor::with_key(&ann));
    for path in ["/agents", "/agents?view=active", "/agents?view=queued&pool=default", "/workers", "/keys"] {
        assert_has!(admin.page(path), "anns-", "bobs-");
        let page = ann.page(path);
        assert!(page.contains("anns-") && !page.contains("bob"), "{page}");
    }
    let waiting = |visitor: &Visitor| between(&visitor.page(""), "<dt>Waiting</dt><dd>", "<").to_owned();
    assert_eq!([waiting(&admin), waiting(&ann)], ["3", "1"]);

    let keys = admin.page("/keys");
    let revoke = format!("/keys/{}/revoke", between(between(&keys, "bobs-key", "</th>"), "id\">", "<"));
    assert_eq!([ann.post(&revoke, &[]).status, bob.get("/v1/me").status], [404, 200]);
    admin.submit(&revoke, &[]);
    assert_eq!(bob.get("/v1/me").status, 401);
}

#[test]
fn an_agent_is_started_once_and_its_wait_is_explained_and_charted() {
    let mut hub = Hub::on(BACKEND, &[]);
    let api = hub.key("admin");
    let admin = Visitor::with_key(&api);
    assert_has!(admin.page(""), "worker --pool default start", "No queue in the last");
    let id = between(&admin.page("/agents/new"), r#"name="agent" value=""#, "\"").to_owned();
    let form =
        [("agent", id.as_str()), ("pool", "default"), ("command", "echo one >>marks\r\necho $((6 * 7))")];
    let [path, again] = [(); 2].map(|()| admin.submit("/agents", &form));
    assert_eq!([&path, &again], [&format!("/agents/{id}"); 2]);
    assert_has!(admin.page(&path), "Why it waits", "no worker is connected to pool <code>default</code>");
    assert_has!(admin.page("/agents"), "No workers");

    // The newest step has the queue as it is now, so only an older one shows that it has been stored.
    until("the queue has a past", || admin.page("?period=10m").matches("<rect").count() > 1);
    hub.crash_and_restart();
    let _worker = hub.worker().start();
    let agent = Agent { api, id };
    assert_eq!(agent.sh("until test -s marks; do sleep 0.01; done; cat marks"), "one");
    agent.outcome("first");
    assert_has!(admin.page(&path), "echo $((6 * 7))", ">42\n<");
    assert_has!(admin.page("?period=10m"), "up to 1 waited", "<dt>Waiting</dt><dd>0<");
    assert_has!(admin.page(&format!("{path}/timeline")), "Seated on worker");
}

#[test]
fn a_page_of_calls_has_diffs_and_stays_small() {
    let hub = Hub::on(BACKEND, &[]);
    hub.init_repo();
    let (_worker, agent) = hub.seat(&[]);
    let (visitor, path) = (Visitor::with_key(&hub.api), format!("/agents/{}", agent.id));
    let edit = json!({"path": "README", "edits": [{"oldText": "hello", "newText": "goodbye"}]}).to_string();
    visitor.submit(&format!("{path}/calls"), &[("tool", "edit_file"), ("input", &edit), ("call", "a/b c")]);
    agent.outcome("a%2Fb%20c");
    hub.write("work/long", "line of text\n".repeat(50_000));
    for _ in 0..30 {
        agent.result("read_file", json!({"path": "long"}));
    }
    let page = visitor.page(&path);
    assert!(page.len() < 100_000 && !page.contains("goodbye"));
    let whole = between(&page, "<p><a href=\"/dashboard", "\"");
    assert_eq!(visitor.page(whole).matches("line of text").count(), 50_000);
    assert_has!(visitor.page(between(&page, "rel=\"next\" href=\"/dashboard", "\"")), "goodbye");

    let changes = visitor.page(&format!("{path}/changes"));
    assert_has!(changes, r#"class="removed">-hello"#, r#"class="added">+goodbye"#, "/calls/a%2Fb%20c");
    assert!(!changes.contains("read_file"));
    agent.sh("mv long new.log; echo fresh >'new file'");
    let command =
        between(&changes, r#"name="command" value=""#, "\"").replace("&amp;", "&").replace("&quot;", "\"");
    visitor.submit(&format!("{path}/calls"), &[("command", &command), ("call", "diff")]);
    assert_eq!(agent.outcome("diff")["result"]["exitCode"], 0);
    assert_has!(
        visitor.page(&format!("{path}/calls/diff")),
        r#"class="added">+goodbye"#,
        r#"class="added">+fresh"#
    );
}

#[test]
fn a_command_is_shown_without_its_secrets() {
    let hub = Hub::on(BACKEND, &[]);
    hub.api.put("/v1/me/secrets/TOKEN", json!({"value": "not-to-be-shown"})).is(200);
    let agent = hub.agent();
    agent.begin("nul", json!({"command": "login not-to-be-shown \0"}));
    assert_has!(
        Visitor::with_key(&hub.api).page(&format!("/agents/{}", agent.id)),
        r"login [paddock:masked] \0"
    );
}

#[test]
fn a_form_that_is_sent_again_runs_again_only_if_it_has_changed() {
    let hub = Hub::on(BACKEND, &[]);
    let (_worker, agent) = hub.seat(&[]);
    let visitor = Visitor::with_key(&hub.api);
    for word in ["one", "one", "two", "two", "one"] {
        let command = format!("echo {word} >>marks");
        visitor.submit(&format!("/agents/{}/calls", agent.id), &[("call", "same"), ("command", &command)]);
    }
    for id in ["same", "same+"] {
        agent.outcome(id);
    }
    assert_eq!(agent.sh("sort marks"), "one\ntwo");
}

#[test]
fn output_comes_in_bounded_stretches() {
    let hub = Hub::on(BACKEND, &[]);
    let (_worker, agent) = hub.seat(&[]);
    let visitor = Visitor::with_key(&hub.api);
    agent.begin("loud", json!({"command": r"seq 300000; printf '\033[31mthe end\033[0m'; sleep 600"}));
    let (mut offset, mut has_gap) = (Value::from(0), false);
    let last = eventually("the end is read", || {
        let mut reply =
            visitor.get(&format!("/agents/{}/calls/loud/output?offset={offset}", agent.id)).is(200);
        (offset, has_gap) = (reply["offset"].take(), has_gap || reply["hasGap"] == true);
        assert!(text(&reply["text"]).len() <= 64 << 10);
        text(&reply["text"]).contains("the end").then(|| text(&reply["text"]).to_owned())
    });
    assert!(has_gap && last.ends_with("the end") && !last.contains("[31m"));
}

#[test]
fn the_teams_forms_change_what_they_show_and_name_what_is_wrong() {
    let hub = Hub::on(BACKEND, &[]);
    let api = hub.key("admin");
    let admin = Visitor::with_key(&api);
    let made = admin
        .post("/keys", &[("role", "user"), ("owner", "Ann@example.com"), ("pools", "default, gpu")])
        .text();
    let ann = Api::new(&hub.api.url, between(&made, "<code>", "<"));
    assert_eq!(ann.get("/v1/me").is(200)["userEmail"], "ann@example.com");
    assert_has!(admin.page("/keys"), "pool=gpu");

    admin.submit("/secrets/team", &[("name", "TOKEN"), ("value", "not to be shown")]);
    admin.submit(
        "/mcp-servers/me",
        &[("name", "tool"), ("entry", r#"{"command": "x", "env": {"A": "not to be shown"}}"#)],
    );
    let listed = admin.page("/secrets") + &admin.page("/mcp-servers?holder=me") + &admin.page("/audit");
    assert!(
        listed.contains("secret-TOKEN") && listed.contains("server-tool") && !listed.contains("not to be")
    );
    admin.submit("/secrets/team/delete", &[("name", "TOKEN")]);
    assert_eq!(api.get("/v1/team/secrets").is(200)["items"], json!([]));

    hub.set(json!({"turnTimeoutSeconds": 5}));
    let stale = [
        ("turnTimeoutSeconds", "900"),
        ("was.turnTimeoutSeconds", "900"),
        ("syncSecrets", "on"),
        ("was.syncSecrets", "false"),
    ];
    admin.submit("/settings", &stale);
    let settings = api.get("/v1/team/settings").is(200);
    assert_eq!((&settings["turnTimeoutSeconds"], &settings["syncSecrets"]), (&json!(5), &json!(true)));

    for (path, field, value, cause) in [
        ("/hooks", "hooks", "[]", "must be a JSON object"),
        ("/agents", "labels", "gpu", "write KEY=VALUE"),
        ("/agents", "name", "a\0b", "NUL"),
        ("/settings", "turnTimeoutSeconds", "-1", "turnTimeoutSeconds"),
    ] {
        let reply = admin.post(path, &[(field, value)]);
        assert_eq!(reply.status, 400);
        assert_has!(reply.text(), cause);
    }
    let too_long = admin.request(Method::POST, "/hooks").body(vec![b'x'; (1 << 20) + 1]);
    assert_has!(Api::send(too_long).text(), "1 MiB");

    let exported = admin.page("/audit/export?action=secret&from=2020-01-01");
    let actions: Vec<_> =
        exported.lines().map(|line| line.parse::<Value>().unwrap()["action"].take()).collect();
    assert_eq!(actions, ["secret.set", "secret.deleted"]);
    assert_has!(admin.page("/audit?to=2020-01-01"), "No entry matches");
}
