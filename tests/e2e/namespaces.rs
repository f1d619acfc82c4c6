//! The `namespaces` suite: what needs user namespaces, or root. It also needs `curl`.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use nix::sys::signal::{Signal, kill};
use paddock_tests::{Hub, Run, Setting, assert_has, processes_with, require, until};
use serde_json::json;

use paddock_tests::{Origin, basic};

const PROXY_LOGIN: &str = "operator:proxy-secret";

/// A proxy that wants a login, and takes every name to one origin.
pub(crate) struct CorporateProxy {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl CorporateProxy {
    pub(crate) fn to(origin: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self {
            url: format!("http://{PROXY_LOGIN}@{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&proxy.requests);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let requests = Arc::clone(&requests);
                thread::spawn(move || relay(client, origin, &requests));
            }
        });
        proxy
    }
}

fn relay(mut client: TcpStream, origin: SocketAddr, requests: &Mutex<Vec<String>>) -> std::io::Result<()> {
    let mut from_client = BufReader::new(client.try_clone()?);
    let head: Vec<_> =
        (&mut from_client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    requests.lock().unwrap().push(head[0].clone());
    if !head.iter().any(|line| {
        line.to_lowercase().starts_with("proxy-authorization") && line.ends_with(&basic(PROXY_LOGIN))
    }) {
        return client.write_all(b"HTTP/1.1 407 Login needed\r\nContent-Length: 0\r\n\r\n");
    }
    let mut origin = TcpStream::connect(origin)?;
    if head[0].starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    } else {
        origin.write_all((head.join("\r\n") + "\r\n\r\n").as_bytes())?;
    }
    let mut to_origin = origin.try_clone()?;
    thread::spawn(move || {
        std::io::copy(&mut from_client, &mut to_origin)
            .and_then(|_| to_origin.shutdown(std::net::Shutdown::Write))
    });
    std::io::copy(&mut origin, &mut client).and_then(|_| client.shutdown(std::net::Shutdown::Both))
}

fn site(hub: &Hub) -> Origin {
    require("curl");
    hub.write("site/page", "from the origin");
    Origin::start(hub.path("site"), None)
}

#[test]
fn namespaces_close_what_landlock_alone_leaves_open_and_can_stand_in_for_it() {
    for setting in Setting::users().flat_map(|user| [user, Setting { without: Some("landlock"), ..user }]) {
        let hub = Hub::start();
        let file = hub.write("outside/file", "").display().to_string();
        let mut worker = hub.worker().setting(setting).args(["--allow-read", &file]).start();
        assert_has!(worker.says("sandbox: "), "namespaces");
        let agent = hub.agent();
        let private = format!("/tmp/{}", paddock_tests::marker());
        agent.sh(&format!("echo x >{private}; ! chmod 777 {file} && ! echo x >{file} && ! kill -0 {} && ! kill -KILL $PPID && ! ls {}", worker.pid(), hub.at("hub")));
        assert!(!std::path::Path::new(&private).exists());
        assert_eq!(hub.fleet("")["workers"][0]["confinement"], json!(["filesystem", "process"]));
    }
}

#[test]
fn a_data_directory_and_a_home_inside_a_root_are_hidden() {
    for setting in Setting::users() {
        let hub = Hub::start();
        hub.write("work/home/.ssh/key", "canary");
        hub.write("work/data/other", "canary");
        let _worker = hub
            .worker()
            .setting(setting)
            .args(["--data-dir", "data"])
            .env("HOME", hub.path("work/home"))
            .start();
        assert_eq!(hub.agent().sh("echo fine >~/file; touch new; ! touch home/x data/x; ! mv data moved; grep -rl canary . || true"), "");
    }
}

#[test]
fn with_egress_denied_loopback_and_signals_work_and_the_host_is_out_of_reach() {
    for setting in Setting::users() {
        let hub = Hub::start();
        let (origin, fixture) = (site(&hub), hub.reachable_binary("fixture").display().to_string());
        let (_worker, agent) = (
            hub.worker().setting(setting).args(["--egress", "none", "--allow-read", &fixture]).start(),
            hub.agent(),
        );
        assert_eq!(
            agent.sh(&format!(
                "{fixture} catch-signal; read port < <({fixture} serve); curl -s localhost:$port"
            )),
            "caught\nhello"
        );
        assert_ne!(agent.shell(&format!("curl -sf {}/page", origin.address))["exitCode"], 0);
        assert_has!(
            agent.call("shell", json!({"command": format!("curl -s --noproxy '' {}/page", origin.address)})),
            "egress_denied",
            format!("--egress {}", origin.address)
        );
        assert_has!(hub.fleet("")["workers"][0]["confinement"], "network");
    }
}

#[test]
fn an_allowed_port_of_the_hosts_loopback_is_forwarded() {
    let hub = Hub::start();
    let (allowed, other) = (site(&hub), site(&hub));
    let (_worker, agent) = hub.seat(&["--egress", &allowed.address.to_string()]);
    assert_eq!(
        agent.sh(&format!(
            "curl -sf {}/page && ! curl -sf --noproxy '' {}/page",
            allowed.address, other.address
        )),
        "from the origin"
    );
}

#[test]
fn allowed_names_go_through_the_hosts_proxy_and_denied_ones_never_reach_it() {
    for flags in [&["--egress", "allowed.test", "--egress", "*.wild.test:80"][..], &[]] {
        let hub = Hub::start();
        let origin = site(&hub);
        let proxy = CorporateProxy::to(origin.address);
        let _worker =
            hub.worker().args(flags).env("https_proxy", &proxy.url).env("HTTP_PROXY", &proxy.url).start();
        let agent = hub.agent();
        for fetch in [
            "curl -sf allowed.test/page",
            "curl -sf --proxytunnel allowed.test/page",
            "curl -sf a.wild.test/page",
        ] {
            assert_eq!(agent.sh(fetch), "from the origin");
        }
        assert_eq!(agent.sh("{ env; cat /proc/[0-9]*/environ; curl -v allowed.test; } 2>&1 | grep -acE 'proxy-secret|operator' || true"), "0");
        if !flags.is_empty() {
            assert_has!(agent.sh("curl -s denied.test/page"), "--egress denied.test:80");
            assert_has!(
                agent.call("shell", json!({"command": "curl -s https://a.wild.test"}))["notices"],
                "--egress a.wild.test:443"
            );
            assert!(
                proxy
                    .requests
                    .lock()
                    .unwrap()
                    .iter()
                    .all(|request| !request.contains("denied") && !request.contains(":443"))
            );
        }
        assert_has!(
            proxy.requests.lock().unwrap().join("\n"),
            "GET http://allowed.test/page",
            "CONNECT allowed.test:80"
        );
    }
}

#[test]
fn as_process_1_the_worker_leaves_no_zombie_and_obeys_sigterm() {
    let hub = Hub::start();
    let worker = hub.worker().setting(Setting::BASE).command("start");
    let mut unshare = hub.client(require("unshare"));
    unshare
        .args(["--map-current-user", "--pid", "--kill-child", "--mount-proc"])
        .arg(worker.get_program())
        .args(worker.get_args());
    let (mut outer, agent) = (unshare.start(), hub.agent());
    crate::processes::assert_exit_codes_among_orphans(&agent);
    until("no zombie is left", || agent.sh("cat /proc/[0-9]*/stat | grep -c ') Z ' || true") == "0");

    let is_first = |pid: &nix::unistd::Pid| {
        std::fs::read_to_string(format!("/proc/{pid}/status"))
            .unwrap()
            .lines()
            .any(|line| line.starts_with("NSpid") && line.ends_with("\t1"))
    };
    kill(processes_with(&hub.at("work")).into_iter().find(is_first).unwrap(), Signal::SIGTERM).unwrap();
    assert_eq!(outer.exit_code(), 0);
}

#[test]
fn a_full_disk_is_named_spoils_no_file_and_keeps_new_agents_out_until_there_is_room() {
    let hub = Hub::start();
    let worker = hub.worker().args(["--shared-workspace"]).command("start");
    let mut unshare = hub.client(require("unshare"));
    let on_small_disk = format!("mount -t tmpfs -o size=64k none {} && exec \"$@\"", hub.at("work"));
    unshare
        .args(["--map-root-user", "--mount", "sh", "-c", &on_small_disk, "sh"])
        .arg(worker.get_program())
        .args(worker.get_args());
    let (worker, agent) = (unshare.start(), hub.agent());
    agent.sh("echo original >file; ! cat /dev/zero >filler");
    assert_has!(
        agent.error(
            "edit_file",
            json!({"path": "file", "edits": [{"oldText": "original", "newText": "changed"}]})
        ),
        "disk is full"
    );
    assert_eq!(agent.sh("cat file; ls -A"), "original\nfile\nfiller");
    paddock_tests::until("the timeline says why", || agent.timeline().contains("disk_full: the disk of"));

    let next = hub.agent();
    agent.leave();
    assert_has!(next.waits_because("workers_spent"), "is full", "until there is room");
    std::fs::remove_file(format!("/proc/{}/root{}", worker.pid(), hub.at("work/filler"))).unwrap();
    assert_eq!(next.sh("cat file"), "original");
}
