//! The file tools and `/files`.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::thread;

use paddock_tests::{Hub, Setting, assert_has, text, until};
use reqwest::Method;
use serde_json::{Value, json};

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "edits": [{"oldText": old, "newText": new}]})
}

#[test]
fn files_are_written_read_listed_and_deleted() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    assert_eq!(
        agent.result("write_file", json!({"path": "new/dir/é.txt", "content": "one\ntwo\nthree"})),
        json!({"bytes": 13})
    );
    assert_eq!(
        agent.result("read_file", json!({"path": "new/dir/é.txt"})),
        json!({"content": "one\ntwo\nthree", "totalLines": 3, "truncated": false})
    );
    assert_eq!(
        agent.result("read_file", json!({"path": hub.at("work/new/dir/é.txt"), "offset": 2, "limit": 1})),
        json!({"content": "two\n", "totalLines": 3, "truncated": true})
    );

    hub.sh("printf 123 >.hidden; ln -s new link; mkfifo pipe");
    let entries =
        [(".hidden", "file", 3), ("link", "symlink", 0), ("new", "directory", 0), ("pipe", "other", 0)];
    assert_eq!(
        agent.result("list_dir", json!({"path": "."}))["entries"],
        json!(entries.map(|(name, kind, size)| json!({"name": name, "type": kind, "sizeBytes": size})))
    );

    assert_has!(agent.error("delete_file", json!({"path": "new"})), "conflict", "not empty");
    agent.result("delete_file", json!({"path": "link"}));
    assert_has!(agent.error("read_file", json!({"path": "link/dir/é.txt"})), "not_found", "link/dir/é.txt");
    assert_eq!(hub.read("work/new/dir/é.txt"), "one\ntwo\nthree");
    assert_has!(agent.error("nope", json!({})), "unknown_tool", "read_file");
}

#[test]
fn images_come_whole_and_long_or_binary_files_say_so() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    hub.write("work/picture", b"\x89PNG\r\n\x1a\n\0");
    assert_eq!(
        agent.result("read_file", json!({"path": "picture"})),
        json!({"image": {"mimeType": "image/png", "data": "iVBORw0KGgoA"}})
    );
    hub.write("work/blob", b"ab\0cd");
    assert_has!(agent.error("read_file", json!({"path": "blob"})), "binary", "/files");

    hub.sh("seq 1000000 >long");
    let long = agent.result("read_file", json!({"path": "long"}));
    assert!(
        long["truncated"] == true
            && long["totalLines"] == 1_000_000
            && text(&long["content"]).ends_with('\n')
    );
    assert_eq!(
        agent.result("read_file", json!({"path": "long", "offset": 1_000_000}))["content"],
        "1000000\n"
    );
}

#[test]
fn an_edit_changes_only_the_bytes_that_it_names() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    let wide =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for (before, after) in [
        (b"one\ntwo\nend".to_vec(), b"one\n2\n2b\nend".to_vec()),
        (b"one\r\ntwo\r\nend\n".to_vec(), b"one\r\n2\r\n2b\r\nend\n".to_vec()),
        (b"\xef\xbb\xbfone\ntwo\n".to_vec(), b"\xef\xbb\xbfone\n2\n2b\n".to_vec()),
        (b"caf\xe9 one\ntwo\n\0".to_vec(), b"caf\xe9 one\n2\n2b\n\0".to_vec()),
        (
            wide("\u{feff}é one\r\ntwo\r\n", u16::to_le_bytes),
            wide("\u{feff}é one\r\n2\r\n2b\r\n", u16::to_le_bytes),
        ),
        (wide("\u{feff}one\ntwo\n", u16::to_be_bytes), wide("\u{feff}one\n2\n2b\n", u16::to_be_bytes)),
    ] {
        hub.write("work/file", &before);
        assert_has!(
            text(&agent.result("edit_file", edit("file", "one\ntwo", "one\n2\n2b"))["diff"]),
            "--- a/file",
            "\n-two",
            "\n+2b"
        );
        assert_eq!(fs::read(hub.path("work/file")).unwrap(), after);
    }
    assert_eq!(agent.result("read_file", json!({"path": "file"}))["content"], "one\n2\n2b\n");

    hub.sh("echo old >real; chmod 551 real; ln -s real link");
    agent.result("edit_file", edit("link", "old", "new"));
    agent.result("write_file", json!({"path": "link", "content": "newer\n"}));
    assert_eq!(
        hub.sh("stat -c %a real; readlink link; cat real; ls -A"),
        "551\nreal\nnewer\nfile\nlink\nreal"
    );
}

#[test]
fn an_edit_that_is_not_certain_changes_nothing_and_says_what_is_near() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    let source = "def total(items):\n\treturn sum(items)\n\nx = 1\nx = 1\n";
    hub.write("work/a.py", source);
    assert_has!(
        agent.error("edit_file", edit("a.py", "    return sum(items)", "")),
        "not_found",
        "line 2: \treturn sum(items)"
    );
    assert_has!(agent.error("edit_file", edit("a.py", "x = 1", "")), "conflict", "lines 4, 5", "replaceAll");
    let half_good = json!({"path": "a.py", "edits": [{"oldText": "total", "newText": "add"}, {"oldText": "absent", "newText": ""}]});
    assert_has!(agent.error("edit_file", half_good), "`edits[1]`");
    assert_eq!(hub.read("work/a.py"), source);

    hub.write("work/old", b"caf\xe9");
    assert_has!(agent.error("edit_file", edit("old", "caf", "é")), "not UTF-8");
    hub.sh("truncate -s 65M huge");
    assert_has!(agent.error("edit_file", edit("huge", "a", "b")), "too_large", "64 MiB");
}

#[test]
fn edits_at_the_same_time_lose_none_and_readers_never_see_half_a_write() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    hub.sh("seq -f '<%g>' 20 >list");
    thread::scope(|scope| {
        for number in 1..=20 {
            let agent = &agent;
            scope.spawn(move || agent.result("edit_file", edit("list", &format!("<{number}>"), "done")));
        }
    });
    assert_eq!(hub.read("work/list"), "done\n".repeat(20));

    let versions = ["a", "b"].map(|letter| letter.repeat(1 << 20));
    hub.write("work/swap", &versions[0]);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            versions.iter().cycle().take(10).for_each(|content| {
                drop(agent.result("write_file", json!({"path": "swap", "content": content})));
            });
        });
        while !writer.is_finished() {
            assert!(versions.contains(&hub.read("work/swap")));
        }
    });
}

#[test]
fn special_files_and_links_that_leave_the_policy_get_an_error() {
    for setting in Setting::all() {
        let hub = Hub::start();
        hub.write("outside/secret", "canary");
        hub.sh("mkfifo pipe; ln -s ../outside/secret link; ln -s ../outside/new dangling; ln -s loop loop");
        let (_worker, agent) = (hub.worker().setting(setting).start(), hub.agent());
        for (path, code) in [
            ("pipe", "invalid_input"),
            ("/dev/zero", "invalid_input"),
            (".", "invalid_input"),
            ("link", "denied"),
            ("../outside/secret", "denied"),
            ("loop", "tool_error"),
        ] {
            assert_has!(agent.error("read_file", json!({"path": path})), code);
            assert_has!(agent.error("write_file", json!({"path": path, "content": "x"})), code);
            assert_has!(agent.error("edit_file", edit(path, "canary", "x")), code);
            let url = agent.path(&format!("/files?path={path}"));
            assert_has!(hub.api.get(&url).json()["error"]["code"], code);
            assert_has!(hub.api.with_body(Method::PUT, &url, "x").json()["error"]["code"], code);
        }
        assert_has!(agent.error("write_file", json!({"path": "dangling", "content": "x"})), "denied");
        assert_has!(agent.error("delete_file", json!({"path": "../outside/secret"})), "denied");
        assert_has!(agent.error("grep", json!({"pattern": "canary", "path": "../outside"})), "denied");
        assert_eq!(agent.result("grep", json!({"pattern": "canary"}))["matches"], json!([]));
        assert_eq!(hub.sh("cd ../outside; ls -A; cat secret"), "secret\ncanary");
    }
}

#[test]
fn large_files_go_both_ways_beside_another_call() {
    let hub = Hub::start();
    let (worker, agent) = hub.seat(&[]);
    agent.begin("other", json!({"command": "until test -e go; do sleep 0.05; done; echo survived"}));
    agent.sh("true");
    let before = (worker.peak_mebibytes(), hub.process.peak_mebibytes());
    for length in [0, 5 << 20, 64 << 20] {
        let mut bytes = vec![0; length];
        rand::fill(&mut bytes[..length.min(1 << 20)]);
        bytes.rotate_left(length / 3);
        let url = agent.path("/files?path=a%20dir/data");
        assert_eq!(hub.api.with_body(Method::PUT, &url, bytes.clone()).is(200)["bytes"], length);
        assert!(fs::read(hub.path("work/a dir/data")).unwrap() == bytes && hub.api.get(&url).bytes == bytes);
    }
    assert!(worker.peak_mebibytes() < before.0 + 40 && hub.process.peak_mebibytes() < before.1 + 40);

    assert_eq!(
        agent.result("write_file", json!({"path": "text", "content": "x".repeat(5 << 20)}))["bytes"],
        5 << 20
    );
    assert_has!(
        agent
            .post(
                "/calls",
                json!({"tool": "write_file", "input": {"path": "more", "content": "x".repeat(20 << 20)}})
            )
            .is(413),
        "8 MiB",
        "/files"
    );
    assert_eq!(hub.api.get(&agent.path("/files?path=more")).status, 404);
    hub.write("work/go", "");
    assert_eq!(agent.outcome("other")["result"]["stdout"], "survived\n");
}

#[test]
fn an_upload_that_does_not_finish_leaves_the_old_file() {
    let hub = Hub::start();
    let (_worker, agent) = hub.seat(&[]);
    hub.write("work/kept", "old");
    let begin_upload = |length: u64| {
        let mut socket = TcpStream::connect(hub.address()).unwrap();
        write!(
            socket,
            "PUT {} HTTP/1.1\r\nAuthorization: Bearer {}\r\nContent-Length: {length}\r\n\r\npartial",
            agent.path("/files?path=kept"),
            hub.api.key
        )
        .unwrap();
        socket
    };
    let socket = begin_upload(1000);
    until("it is under way", || agent.get("/calls")["items"][0]["status"] == "running");
    drop(socket);
    until("it is cancelled", || agent.get("/calls")["items"][0]["status"] == "cancelled");

    let mut status = [0; 12];
    std::io::Read::read_exact(&mut begin_upload(5 << 30), &mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    let masked = [&vec![b'x'; 65_530][..], b"[paddock:masked]"].concat();
    assert_has!(
        hub.api.with_body(Method::PUT, &agent.path("/files?path=new/file"), masked).is(400),
        "hidden secret"
    );
    assert_eq!(hub.sh("ls -A; cat kept"), "kept\nold");
}
