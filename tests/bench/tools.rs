//! Every tool, on a usual input and on one ten times the size, through every interface and set-up.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use paddock_client::Client;
use paddock_protocol::calls::{CallStatus, NewCall};
use paddock_tests::{block_on, text};
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::setups::Setup;
use crate::timing::{Schedule, figure, show_row};

const COLUMNS: [&str; 8] =
    ["p50 ms", "HTTP", "`/mcp`", "Rust client", "`paddock mcp`", "TLS", "PostgreSQL", "40 ms link"];
const SCHEDULE: Schedule = Schedule { rounds: 5, in_a_row: 3, pause: Duration::from_millis(3) };

/// Moves a file for an agent, and gives its length.
type Transfer<'a> = dyn Fn(&mut Connection, &str) -> u64 + 'a;

pub(crate) fn run() {
    let setups = [Setup::plain(), Setup::with_tls(), Setup::on_postgres(), Setup::far_apart()];
    for setup in &setups {
        furnish(setup);
    }
    let [mut plain, mut tls, mut postgres, mut far] = setups.each_ref().map(with_agent);
    let (hub, agent) = (&setups[0].hub, plain.1.clone());
    let (mut to_mcp, mcp_route) = (setups[0].connect(), format!("POST /mcp?agent={agent}"));
    let client = Client::connect(&hub.api.url, hub.api.key.clone()).unwrap().agent(agent.parse().unwrap());
    let mut proxy =
        hub.cli(&["mcp", "--agent", &agent]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut to_proxy, mut from_proxy) =
        (proxy.stdin.take().unwrap(), BufReader::new(proxy.stdout.take().unwrap()).lines());

    for (work, tool, input) in cases() {
        let doomed = std::cell::Cell::new(0);
        let input = || match tool {
            "delete_file" => json!({"path": format!("doomed/{}", doomed.replace(doomed.get() + 1))}),
            _ => input.clone(),
        };
        let message = || json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": input()}});
        let check = |reply: Value| assert_eq!(reply["result"]["isError"], false, "{reply}");
        let direct =
            |(connection, agent): &mut (Connection, String)| drop(connection.call(agent, tool, &input()));
        let samples = SCHEDULE.race([
            &mut || direct(&mut plain),
            &mut || check(to_mcp.json(&mcp_route, &message())),
            &mut || {
                let call =
                    block_on(client.call(NewCall { tool: tool.into(), input: input(), call_id: None }));
                assert_eq!(call.unwrap().outcome.status, CallStatus::Completed);
            },
            &mut || {
                to_proxy.write_all(format!("{}\n", message()).as_bytes()).unwrap();
                check(serde_json::from_str(&from_proxy.next().unwrap().unwrap()).unwrap());
            },
            &mut || direct(&mut tls),
            &mut || direct(&mut postgres),
            &mut || direct(&mut far),
        ]);
        let times = samples.iter().map(|samples| figure(samples.milliseconds(50)));
        show_row(&COLUMNS, &[format!("`{tool}`{work}")].into_iter().chain(times).collect::<Vec<_>>());
    }
    drop(to_proxy);
    proxy.wait().unwrap();

    let bytes = std::fs::read(hub.path("work/stream")).unwrap();
    let transfers: [(&str, &Transfer); 3] = [
        ("Followed output", &|connection, agent| connection.follow(agent, "cat stream")),
        ("`GET /files`", &|connection, agent| {
            connection.exchange(
                &format!("GET /v1/agents/{agent}/files?path=stream"),
                b"",
                &mut std::io::sink(),
            )
        }),
        ("`PUT /files`", &|connection, agent| {
            let mut reply = Vec::new();
            connection.exchange(&format!("PUT /v1/agents/{agent}/files?path=copy"), &bytes, &mut reply);
            serde_json::from_slice::<Value>(&reply).unwrap()["bytes"].as_u64().unwrap()
        }),
    ];
    for (work, transfer) in transfers {
        let whole = |(connection, agent): &mut (Connection, String)| {
            assert_eq!(transfer(connection, agent), 64 << 20);
        };
        let samples = Schedule::alternating(3).race([
            &mut || whole(&mut plain),
            &mut || whole(&mut tls),
            &mut || whole(&mut postgres),
            &mut || whole(&mut far),
        ]);
        let rates = samples.iter().map(|samples| figure(64_000.0 / samples.milliseconds(50)));
        let columns = ["64 MiB, in MiB/s", "HTTP", "TLS", "PostgreSQL", "40 ms link"];
        show_row(&columns, &[work.to_owned()].into_iter().chain(rates).collect::<Vec<_>>());
    }
}

fn with_agent(setup: &Setup) -> (Connection, String) {
    let mut connection = setup.connect();
    let agent = text(&connection.json("POST /v1/agents", &json!({}))["agent"]["id"]).to_owned();
    (connection, agent)
}

/// Real source code, which has quotes and line ends for JSON to escape.
fn source(kibibytes: usize) -> String {
    let mut source: String = include_str!("fleet.rs").chars().cycle().take((kibibytes << 10) - 7).collect();
    source.push_str("\nFINAL\n");
    source
}

fn furnish(Setup { hub, .. }: &Setup) {
    for size in [10, 100, 1000] {
        hub.write(&format!("work/{size}.rs"), source(size));
    }
    for (dir, count) in [("few", 100), ("many", 1000), ("doomed", 200)] {
        for number in 0..count {
            hub.write(&format!("work/{dir}/{number}"), source(4));
        }
    }
    hub.sh("seq 10000000 | head -c 64M >stream; sync stream");
}

fn cases() -> Vec<(String, &'static str, Value)> {
    let mut cases = vec![(", `echo`".to_owned(), "shell", json!({"command": "echo ok"}))];
    for size in [10, 100] {
        cases.push((
            format!(", {size} KiB of output"),
            "shell",
            json!({"command": format!("cat {size}.rs")}),
        ));
    }
    for tool in ["read_file", "write_file", "edit_file"] {
        for size in [10, 100, 1000] {
            let mut input = json!({"path": format!("{size}.rs")});
            match tool {
                "write_file" => input["content"] = source(size).into(),
                "edit_file" => input["edits"] = json!([{"oldText": "FINAL", "newText": "FINAL!"}]),
                _ => {}
            }
            cases.push((format!(", {size} KiB"), tool, input));
        }
    }
    for (tool, pattern) in [("list_dir", None), ("grep", Some("FINAL")), ("glob", Some("*"))] {
        for (dir, count) in [("few", 100), ("many", 1000)] {
            let input =
                pattern.map_or(json!({"path": dir}), |pattern| json!({"path": dir, "pattern": pattern}));
            cases.push((format!(", {count} files"), tool, input));
        }
    }
    let plain =
        [("delete_file", json!({})), ("process", json!({"action": "list"})), ("workspace", json!({}))];
    cases.extend(plain.map(|(tool, input)| (String::new(), tool, input)));
    cases
}
