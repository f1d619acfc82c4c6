//! Every page of the dashboard, over a large store.
//!
//! One machine cannot run 10,000 workers, so the rows of a real worker, agent and call are copied in the store.
//! They are all in one pool, all busy and each with a label of its own, which makes explaining a wait as costly as it gets.

use paddock_tests::{Agent, Api, Hub, Visitor, until};
use reqwest::Method;
use rusqlite::Connection;
use serde_json::json;

use crate::timing::Samples;

const WORKERS: u32 = 10_000;
const CALLS: u32 = 1_000_000;
const WAITING: u32 = 5000;
const ROUNDS: usize = 30;
/// Copies are numbered from here, past the real rows.
const FIRST: u32 = 1000;

pub(crate) fn run() {
    let hub = Hub::start();
    let (admin, member) = (hub.key("admin"), hub.key("user --user dev@example.com"));
    let ask = json!([{"command": r#"echo '{"permission": "ask"}'"#, "matcher": "^sudo"}]);
    hub.set_hooks(json!({"beforeShellExecution": ask}));
    let _worker = hub
        .worker()
        .args([
            "--name",
            "original",
            "--label",
            "host=original",
            "--label",
            "zone=eu",
            "--label",
            "size=large",
        ])
        .start();
    let agent = Agent::create(&member, json!({"name": "The one with half of all calls"}));
    agent.begin("first", json!({"command": "seq 100"}));
    agent.outcome("first");
    let queued = Agent::create(&member, json!({}));
    fill(&Connection::open(hub.path("hub/hub.db")).unwrap(), &agent.id, &queued.id);
    for number in 0..25 {
        agent.begin(&format!("asked-{number}"), json!({"command": "sudo true"}));
    }
    until("the calls are asked about", || {
        admin.get("/v1/approvals?limit=25").is(200)["items"][24].is_object()
    });
    // Each has a reason of its own to wait.
    let unmatched = (0..25)
        .map(|rack| Agent::create(&member, json!({"labels": [{"key": "rack", "value": rack.to_string()}]})));
    let unmatched = unmatched.collect::<Vec<_>>().remove(0);

    let of = |agent: &Agent, tab: &str| format!("/agents/{}{tab}", agent.id);
    let shared = [
        ("Pools", String::new(), "default"),
        ("Agents, each waiting for another reason", "/agents".into(), "No worker matches"),
        ("Queued agents", "/agents?view=queued&pool=default".into(), "Workers are busy"),
        ("Approvals", "/approvals".into(), "asked-24"),
    ];
    let of_admin = [
        ("Pools over a day", "?period=24h".into(), "10,001"),
        ("Workers", "/workers".into(), "10,001 connected"),
        ("Workers of a pool, by label", "/workers?pool=default&label=host=original".into(), "1 connected"),
        ("Active agents", "/agents?view=active".into(), "No worker matches"),
        ("Agents of an unused pool", "/agents?pool=other".into(), "No agents yet"),
        ("New agent", "/agents/new".into(), "Start the agent"),
        ("An agent that waits", of(&unmatched, ""), "Why it waits"),
        ("An agent with 500,000 calls", of(&agent, "?cursor=300000"), "99\n100"),
        ("Its changes", of(&agent, "/changes"), "No file tool"),
        ("Its artifacts", of(&agent, "/artifacts"), "No artifacts"),
        ("Its timeline", of(&agent, "/timeline"), "Seated"),
        ("One call", of(&agent, "/calls/first"), "99\n100"),
        ("Keys", "/keys".into(), "dev@example.com"),
        ("Secrets", "/secrets".into(), "No secrets"),
        ("MCP servers", "/mcp-servers".into(), "No MCP servers"),
        ("Team hooks", "/hooks".into(), "sudo"),
        ("Settings", "/settings".into(), "syncSecrets"),
        ("Audit log", "/audit".into(), "agent.created"),
        ("Audit log, with no match", "/audit?actor=nobody".into(), "No match"),
    ];
    for (whose, key, pages) in
        [("", &admin, [&shared[..], &of_admin].concat()), (", as a member", &member, shared.into())]
    {
        let visitor = Visitor::with_key(key);
        for (name, path, expected) in pages {
            let (mut page, mut floor) = (Samples::default(), Samples::default());
            for _ in 0..ROUNDS {
                assert!(page.time(|| visitor.page(&path)).contains(expected), "{name} lacks {expected:?}");
                floor.time(|| Api::send(key.bare(Method::GET, "/healthz")));
            }
            page.show(&format!("{name}{whose}"), "`GET /healthz`", &floor);
        }
    }
}

fn fill(store: &Connection, seated: &str, queued: &str) {
    let agent_id = "printf('bc-00000000-0000-4000-8000-%012d', n)";
    let (workers, waiting) = (FIRST..FIRST + WORKERS, FIRST + WORKERS..FIRST + WORKERS + WAITING);
    let named = |column| format!("replace({column}, 'original', 'host-' || n)");
    let (labels, profile) = (named("labels"), named("profile"));
    let of_worker = [("id", "'worker-' || n"), ("number", "n"), ("labels", &labels), ("profile", &profile)];
    copy(store, "workers", "TRUE", workers.clone(), &of_worker);
    let of_claim = [("id", "'claim-' || n"), ("agent_id", agent_id), ("worker_id", "'worker-' || n")];
    for (original, numbers) in [(seated, workers.clone()), (queued, waiting.clone())] {
        let of_run = [("number", "n"), ("id", "'run-' || n"), ("agent_id", agent_id), ("deadline", "NULL")];
        copy(store, "runs", &format!("agent_id = '{original}'"), numbers.clone(), &of_run);
        let of_agent = [("number", "n"), ("id", agent_id), ("run_id", "'run-' || n")];
        copy(store, "agents", &format!("id = '{original}'"), numbers, &of_agent);
    }
    copy(store, "claims", "TRUE", workers, &of_claim);
    copy(store, "requests", "TRUE", waiting, &[("number", "n"), ("agent_id", agent_id)]);

    let owner =
        format!("iif(n % 2, agent_id, {})", agent_id.replace(", n)", &format!(", {FIRST} + n % {WORKERS})")));
    let calls = FIRST..FIRST + CALLS;
    copy(
        store,
        "calls",
        "TRUE",
        calls.clone(),
        &[("number", "n"), ("id", "'call-' || n"), ("agent_id", &owner)],
    );
    copy(store, "audit", "agent_id IS NOT NULL", calls, &[("number", "n"), ("action", "'call.made'")]);
}

/// Copies the first row that meets `condition` once for each `n`, in batches between which the hub can write.
fn copy(
    store: &Connection,
    table: &str,
    condition: &str,
    numbers: std::ops::Range<u32>,
    changes: &[(&str, &str)],
) {
    let every = store.prepare(&format!("SELECT * FROM {table}")).unwrap();
    let mut values: Vec<_> = every.column_names().collect();
    for (column, value) in changes {
        *values.iter_mut().find(|name| *name == column).unwrap() = value;
    }
    let sql = format!(
        "WITH RECURSIVE series (n) AS (SELECT ?1 UNION ALL SELECT n + 1 FROM series WHERE n + 1 < ?2)
         INSERT INTO {table} SELECT {} FROM (SELECT * FROM {table} WHERE {condition} LIMIT 1), series",
        values.join(", ")
    );
    for from in numbers.clone().step_by(20_000) {
        let to = numbers.end.min(from + 20_000);
        assert_eq!(store.execute(&sql, [from, to]).unwrap(), (from..to).len(), "{table} has no such row");
    }
}
