//! Rules and `.cursorignore`.

use paddock_tests::{Hub, assert_has};
use reqwest::Method;
use serde_json::{Value, json};

#[test]
fn the_workspace_tool_serves_every_rule_or_says_why_not() {
    let hub = Hub::start();
    hub.init_repo();
    hub.sh("git remote add origin https://token@example.com/acme/shop.git; echo secret >.env; mkdir -p .cursor/rules; ln -s ../../.env .cursor/rules/link.mdc");
    for (path, text) in [
        ("AGENTS.md", "Use tabs.\r\n"),
        ("api/AGENTS.md", "Be RESTful."),
        ("api/.cursor/rules/sql.mdc", "---\nglobs: *.sql\n---\nNo SELECT *."),
        (
            ".cursor/rules/style/ts.mdc",
            "\r\n---\r\ndescription: Style: strict\r\nglobs: *.{ts,tsx}, web/**\r\nalwaysApply: false\r\n---\r\nNo any.",
        ),
        (".cursor/rules/empty.mdc", ""),
        (".cursor/rules/plain.md", "Ignored."),
        ("node_modules/x/AGENTS.md", "Not ours."),
    ] {
        hub.write(&format!("work/{path}"), text);
    }
    let (_worker, agent) = hub.seat(&[]);
    let call = agent.call("workspace", json!({}));
    let expected = json!([
        {"path": "AGENTS.md", "globs": [], "alwaysApply": true, "content": "Use tabs.\n"},
        {"path": ".cursor/rules/empty.mdc", "globs": [], "alwaysApply": false, "content": ""},
        {"path": ".cursor/rules/style/ts.mdc", "description": "Style: strict", "globs": ["*.{ts,tsx}", "web/**"], "alwaysApply": false, "content": "No any."},
        {"path": "api/AGENTS.md", "globs": ["api/**"], "alwaysApply": false, "content": "Be RESTful."},
        {"path": "api/.cursor/rules/sql.mdc", "globs": ["*.sql"], "alwaysApply": false, "directory": "api", "content": "No SELECT *."},
    ]);
    assert_eq!(call["result"]["rules"], expected);
    assert_eq!(
        (&call["result"]["roots"], &call["result"]["repos"]),
        (&json!([hub.at("work")]), &json!(["https://example.com/acme/shop.git"]))
    );
    assert_has!(call["result"]["confinement"], "filesystem");
    assert_has!(
        call["notices"],
        "`.cursor/rules/link.mdc`: it is not used",
        "`.cursor/rules/plain.md`: it is not used"
    );

    let shown = |path: &str| {
        let notices = agent.call("write_file", json!({"path": path, "content": ""}))["notices"].to_string();
        ["No any.", "Be RESTful.", "No SELECT"].map(|rule| notices.contains(rule))
    };
    assert_eq!(
        [shown("top.sql"), shown("deep/down/a.tsx"), shown("api/db/q.sql"), shown("api/b.ts")],
        [[false; 3], [true, false, false], [false, true, true], [false; 3]]
    );
}

#[test]
fn cursorignore_closes_paths_to_every_file_tool_and_not_to_the_shell() {
    let hub = Hub::start();
    hub.write("work/.cursorignore", "\u{feff}*.pem\r\n  private/\r\n!private/ok.txt\r\n!public.pem\r\n");
    hub.sh("mkdir private src; for name in key.pem public.pem private/ok.txt src/a.txt; do echo word >$name; done; ln -s key.pem alias; ln -s private door");
    let (_worker, agent) = hub.seat(&[]);
    for path in ["key.pem", "private/ok.txt", "alias", "door/ok.txt", "src/../key.pem", "private/new.txt"] {
        let edit = json!([{"oldText": "word", "newText": "x"}]);
        for (tool, mut input) in [
            ("read_file", json!({})),
            ("write_file", json!({"content": ""})),
            ("edit_file", json!({"edits": edit})),
            ("delete_file", json!({})),
            ("grep", json!({"pattern": "w"})),
        ] {
            input["path"] = json!(path);
            assert_has!(agent.error(tool, input), "denied: `.cursorignore` excludes");
        }
        hub.api.get(&agent.path(&format!("/files?path={path}"))).is(403);
        hub.api.with_body(Method::PUT, &agent.path(&format!("/files?path={path}")), "x").is(403);
    }
    assert_eq!(
        agent.result("glob", json!({"pattern": "*.{pem,txt}"}))["paths"],
        json!(["public.pem", "src/a.txt"])
    );
    assert_eq!(
        agent.result("grep", json!({"pattern": "word", "glob": "*.pem", "path": "src/.."}))["matches"]
            .as_array()
            .map(Vec::len),
        Some(1)
    );
    let listed = agent.result("list_dir", json!({}))["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["name"].clone())
        .collect::<Value>();
    assert_eq!(listed, json!([".cursorignore", "alias", "door", "public.pem", "src"]));
    assert_has!(agent.error("write_file", json!({"path": ".cursorignore", "content": ""})), "denied");

    assert_eq!(agent.sh("cat key.pem; echo src >.cursorignore"), "word");
    agent.result("read_file", json!({"path": "key.pem"}));
    assert_has!(agent.error("list_dir", json!({"path": "src"})), "denied");
}
