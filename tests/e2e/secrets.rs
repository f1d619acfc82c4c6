//! Secrets: who gets which, and that they show nowhere.

use paddock_tests::{Agent, Api, Hub, Run, assert_has, text};
use serde_json::{Value, json};

use super::BACKEND;

const SYNC: [&str; 2] = ["--sync-dashboard-secrets", "--shared-workspace"];

fn set(api: &Api, path: &str, value: &str) {
    api.put(&format!("/v1/{path}"), json!({"value": value})).is(200);
}

/// The values of these variables, in a form that the mask does not catch.
fn values(agent: &Agent, names: &str) -> String {
    agent.sh(&format!("for name in {names}; do echo ${{!name:-none}}; done | tr a-z A-Z | xargs"))
}

fn syncing_hub() -> (Hub, Api) {
    let hub = Hub::on(BACKEND, &[]);
    hub.set(json!({"syncSecrets": true}));
    let admin = hub.key("admin");
    (hub, admin)
}

#[test]
fn a_run_beats_its_agent_its_owner_and_the_team_and_nobody_else_gets_them() {
    let (hub, admin) = syncing_hub();
    let member = hub.key("user --user dev@example.com");
    for name in ["A", "B", "C", "D"] {
        set(&admin, &format!("team/secrets/{name}"), "of-the-team");
    }
    for name in ["B", "C", "D"] {
        set(&member, &format!("me/secrets/{name}"), "of-the-member");
    }
    hub.set_hooks(json!({"postToolUse": [{"command": r#"echo "{\"additional_context\": \"$(echo $B$E | tr a-z A-Z)\"}""#}]}));
    let worker = hub.worker().args(SYNC).start();
    let agent = Agent::create(&member, json!({"envVars": {"C": "of-the-agent", "D": "of-the-agent"}}));
    assert_eq!(values(&agent, "A B C D"), "OF-THE-TEAM OF-THE-MEMBER OF-THE-AGENT OF-THE-AGENT");

    agent.end_run("finish").is(200);
    admin.delete("/v1/team/secrets/A").is(200);
    agent.post("/runs", json!({"envVars": {"D": "of-the-run", "E": "of-the-run"}})).is(201);
    assert_eq!(values(&agent, "A D E"), "NONE OF-THE-RUN OF-THE-RUN");
    assert_eq!(agent.call("shell", json!({"command": "true"}))["notices"][0]["message"], "OF-THE-TEAM");
    agent.end_run("finish").is(200);
    assert_eq!(values(&agent, "D E"), "OF-THE-AGENT NONE");
    assert!(!agent.sh("env").contains("of-the-"));
    agent.leave();

    assert_eq!(values(&hub.agent(), "B C"), "OF-THE-TEAM OF-THE-TEAM");
    assert!(
        !hub.stores("of-the-")
            && !(worker.log() + &hub.process.log() + &agent.timeline() + &agent.get("").to_string())
                .contains("of-the-")
    );
}

#[test]
fn nothing_is_delivered_by_default_and_the_agent_is_told() {
    let hub = Hub::on(BACKEND, &[]);
    set(&hub.key("admin"), "team/secrets/A", "of-the-team");
    for (is_on, flags, cause) in
        [(false, &SYNC[..], "`syncSecrets` setting is off"), (true, &SYNC[1..], "`--sync-dashboard-secrets`")]
    {
        hub.set(json!({"syncSecrets": is_on.then_some(true)}));
        let _worker = hub.worker().args(flags).start();
        let agent = Agent::create(&hub.api, json!({"envVars": {"B": "of-the-agent"}}));
        assert_has!(agent.call("shell", json!({"command": "true"}))["notices"], "secrets_withheld", cause);
        assert_eq!(values(&agent, "A B"), "NONE NONE");
    }
}

#[test]
fn a_repositorys_secret_goes_only_to_a_worker_that_serves_it() {
    let (hub, admin) = syncing_hub();
    admin
        .put("/v1/team/secrets/A", json!({"value": "scoped", "repos": ["https://example.com/acme/shop"]}))
        .is(200);
    for (index, (remote, asked, expected)) in [
        ("git@example.com:acme/shop.git", json!([{"url": "acme/shop"}]), "SCOPED"),
        ("git@example.com:acme/shop.git", json!([]), "NONE"),
        ("https://example.org/acme/shop", json!([{"url": "acme/shop"}]), "NONE"),
        ("/no/host", json!([{"url": "https://example.com/acme/shop"}]), "NONE"),
    ]
    .into_iter()
    .enumerate()
    {
        let pool = format!("pool{index}");
        hub.sh(&format!("git init -q ../{pool}; git -C ../{pool} remote add origin {remote}"));
        let _worker = hub.worker().pool(Some(&pool)).root(&pool).args(SYNC).start();
        assert_eq!(
            values(
                &Agent::create(&hub.api, json!({"env": {"type": "pool", "name": pool}, "repos": asked})),
                "A"
            ),
            expected
        );
    }
}

#[test]
fn a_secret_is_masked_however_it_is_cut_up_or_shown() {
    let (hub, admin) = syncing_hub();
    set(&admin, "team/secrets/WORD", "hidden-\"word\"");
    set(
        &admin,
        "team/secrets/KEY",
        &format!("first hidden line of a key\n{}\nlast hidden line of a key\n", "hidden".repeat(5000)),
    );
    // Together they are larger than one message of the link.
    for number in 0..3 {
        set(&admin, &format!("team/secrets/LARGE{number}"), &format!("hidden{number}").repeat(4000));
    }
    let (worker, agent) = hub.seat(&[SYNC[0], "--on-session-start", "echo $WORD >&2; exit 1"]);
    agent.begin(
        "cut",
        json!({"command": "printf %s ${WORD:0:6}; until test -e go; do sleep 0.02; done; echo ${WORD:6}"}),
    );
    agent.sh(r#"printf %s "$KEY" >key; touch go"#);
    assert_eq!(agent.output("cut", "").rest(), b"[paddock:masked]\n");
    for (tool, input) in [
        ("shell", json!({"command": r#"env; echo "$KEY" | cat -n; declare -p WORD"#, "pty": true})),
        ("read_file", json!({"path": "key", "offset": 2})),
        ("grep", json!({"pattern": "line"})),
    ] {
        let shown: Value = agent.result(tool, input);
        assert!(
            shown.to_string().contains("[paddock:masked]") && !shown.to_string().contains("hidden"),
            "{shown}"
        );
    }
    assert_has!(agent.timeline(), "setup_failed", "[paddock:masked]");
    assert!(!hub.stores("hidden") && !worker.log().contains("hidden"));
}

#[test]
fn secrets_are_set_from_the_command_line_checked_and_never_read_back() {
    let (hub, admin) = syncing_hub();
    let piped = |value: &[u8], args: &[&str]| {
        hub.cli(&[&["secrets"], args].concat())
            .stdin(std::fs::File::open(hub.write("value", value)).unwrap())
            .run()
    };
    assert_eq!(piped(b"\xef\xbb\xbfpasted value\r\n", &["set", "OWN"]).code, 0);
    assert_eq!(piped(b"scoped value", &["set", "SHOP", "--repo", "acme/shop"]).code, 0);
    let listed = piped(b"", &["list"]).stdout + &hub.api.get("/v1/me/secrets").text();
    assert_has!(listed, "OWN", "SHOP", "acme/shop");
    assert!(!listed.contains("value"));
    let (_worker, agent) = hub.seat(&SYNC);
    assert_eq!(agent.sh("echo ${#OWN}"), "12");

    for (value, args, cause) in [
        (&b""[..], &["set", "OWN"][..], "must have 1 to"),
        (b"\xff\x00", &["set", "OWN"], "not text"),
        (b"x", &["set", "OWN=typed"], "standard input"),
        (b"x", &["set", "OWN", "--team"], "an admin key"),
        (b"", &["delete", "MISSING"], "no such secret"),
    ] {
        assert_has!(piped(value, args).stderr, cause);
    }
    for (name, body) in [
        ("1A", json!({"value": "x"})),
        ("cursor_a", json!({"value": "x"})),
        ("A", json!({"value": "x", "repo": "acme/shop"})),
    ] {
        admin.put(&format!("/v1/team/secrets/{name}"), body).is(400);
    }
    let refusal = hub.api.post("/v1/agents", json!({"envVars": {"A": "x".repeat(4097)}})).is(400);
    assert!(text(&refusal["error"]["message"]).len() < 100);
    assert_eq!(piped(b"", &["delete", "OWN"]).code, 0);
}

#[test]
fn file_tools_neither_break_a_secret_nor_show_part_of_one() {
    let (hub, _) = syncing_hub();
    let _worker = hub.worker().args(SYNC).start();
    let url = format!("postgres://app:hidden'$ö{}@db", "hidden".repeat(50));
    let agent = Agent::create(&hub.api, json!({"envVars": {"URL": url, "FORM": "content"}}));
    agent.sh(r#"printf 'NAME=app\nURL=%s\n' "$URL" >settings; printf 'x%01950d%s\n' 0 "$URL" >long"#);
    let edit = |old: &str, all| json!({"path": "settings", "edits": [{"oldText": old, "newText": "shop", "replaceAll": all}]});
    assert_has!(agent.error("edit_file", edit("app", true)), "meets a secret");
    assert_has!(agent.error("edit_file", edit("URL=[paddock:masked]", false)), "meets a secret");
    let shown = [
        agent.call("edit_file", edit("URL=postgres://other", false)),
        agent.result("edit_file", edit("=app", false)),
        agent.result("grep", json!({"pattern": "^x"})),
        agent.shell(r#"set -x; : "$URL"; export -p"#),
    ];
    assert!(!json!(shown).to_string().contains("hidden"), "{shown:?}");
    assert_eq!(
        agent.result("read_file", json!({"path": "settings"}))["content"],
        "NAMEshop\nURL=[paddock:masked]\n"
    );
}

#[test]
fn a_secret_reaches_no_further_than_was_meant() {
    let (mut hub, admin) = syncing_hub();
    admin.put("/v1/team/secrets/A", json!({"value": "scoped", "repos": ["acme/shop"]})).is(200);
    assert_eq!(
        admin.put("/v1/team/secrets/A", json!({"value": "rotated"})).is(200)["repos"],
        json!(["acme/shop"])
    );
    set(&hub.key("user --user dev@example.com"), "me/secrets/B", "of-the-member");
    set(&admin, "team/secrets/C", "before");
    let _worker = hub.worker().args(SYNC).start();
    let agent = Agent::create(
        &hub.key("user --user dev@example.com --pool default"),
        json!({"repos": [{"url": "acme/shop"}]}),
    );
    assert_has!(
        agent.call("shell", json!({"command": "true"}))["notices"],
        "a limited key",
        "does not get `A`"
    );
    set(&admin, "team/secrets/C", "after");
    hub.crash_and_restart();
    assert_eq!(values(&agent, "A B C"), "NONE NONE BEFORE");
}
