//! TLS on the hub, and a proxy that inspects it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use paddock_tests::{Backend, Hub, Relay, Run, Stage, assert_has, until};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    stage: Stage,
}

impl Authority {
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, format!("Test CA {}", rand::random::<u32>()));
        Self {
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
            stage: Stage::default(),
        }
    }

    pub(crate) fn file(&self) -> String {
        self.stage.write("ca.pem", self.issuer.pem()).display().to_string()
    }

    /// The files of a certificate and its key.
    pub(crate) fn issue(&self) -> [String; 2] {
        let (mut params, key) = (
            CertificateParams::new(["127.0.0.1".into(), "far.invalid".into()]).unwrap(),
            KeyPair::generate().unwrap(),
        );
        params.use_authority_key_identifier_extension = true;
        let pems = [
            ("chain.pem", params.signed_by(&key, &self.issuer).unwrap().pem()),
            ("key.pem", key.serialize_pem()),
        ];
        pems.map(|(name, pem)| self.stage.write(name, pem).display().to_string())
    }

    fn hub(&self) -> Hub {
        let [chain, key] = self.issue();
        Hub::on(Backend::Sqlite, &["--tls-cert", &chain, "--tls-key", &key])
    }
}

#[test]
fn the_hub_serves_tls_and_takes_a_new_certificate_without_a_restart() {
    let (first, second) = (Authority::new(), Authority::new());
    let hub = first.hub();
    let _worker = hub.worker().args(["--ca-file", &first.file()]).start();
    let exec = |authority: &Authority| hub.cli(&["exec", "--ca-file", &authority.file(), "echo", "ok"]).run();
    assert_eq!(exec(&first).stdout, "ok\n");
    for said in [exec(&second).stderr, hub.worker().command("debug").run().stdout] {
        assert_has!(said, "was issued by \"Test CA ", "give its PEM to --ca-file");
    }

    let [chain, key] = second.issue();
    std::fs::copy(&chain, first.stage.path("chain.pem")).unwrap();
    assert_eq!(exec(&first).stdout, "ok\n");
    assert_has!(hub.process.log(), "keeping the earlier certificate");
    std::fs::copy(&key, first.stage.path("key.pem")).unwrap();
    assert_eq!(exec(&second).stdout, "ok\n");

    let ran = hub.paddock(["serve", "--tls-cert", &key, "--tls-key", &chain]).run();
    assert_has!(ran.stderr, "there is no PEM certificate");
}

/// The address of an HTTP/1.1 proxy behind which every host is the hub.
fn proxy_to(hub: &Hub) -> String {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, target) = (proxy.local_addr().unwrap().to_string(), hub.api.url.replace("https://", ""));
    std::thread::spawn(move || {
        for mut client in proxy.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            if !head.iter().any(|line| line.ends_with(&paddock_tests::basic("me:proxy-secret"))) {
                client
                    .write_all(b"HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
                    .ok();
                continue;
            }
            let Ok(server) = TcpStream::connect(&target) else { return };
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                std::thread::spawn(move || {
                    std::io::copy(&mut from, &mut to).and_then(|_| to.shutdown(std::net::Shutdown::Both))
                });
            }
        }
    });
    address
}

#[test]
fn a_call_completes_once_through_a_proxy_that_cuts_every_connection_on_a_period() {
    const PERIOD: Duration = Duration::from_millis(1500);
    let authority = Authority::new();
    let hub = authority.hub();
    let front = Relay::to(&proxy_to(&hub));
    let url = front.url.replace("//", "//me:proxy-secret@");
    let way = ["--endpoint", "https://far.invalid", "--ca-file", &authority.file()];
    let worker = hub.worker().args(way).env("HTTPS_PROXY", &url).start();
    let script = "echo once >>count; for line in $(seq 45); do echo $line; sleep 0.1; done";
    let mut exec = hub.cli(&["exec"]).args(way).args(["bash", "-c", script]).env("HTTPS_PROXY", &url).start();
    until("the call runs", || hub.path("work/count").exists());
    until("it has ended", || {
        front.cut();
        std::thread::sleep(PERIOD);
        !exec.is_running()
    });
    assert_eq!((exec.exit_code(), hub.read("work/count")), (0, "once\n".into()));
    assert!(exec.log().lines().filter_map(|line| line.parse::<u32>().ok()).eq(1..=45), "{}", exec.log());
    assert!(worker.log().matches("lost the link").count() >= 2);
}

/// Every host is the hub behind the proxy, so a program that gets the hub's 404 has trusted its certificate.
#[cfg(feature = "toolchains")]
#[test]
fn a_worker_and_the_programs_in_its_seat_work_through_a_proxy_that_inspects_tls() {
    let authority = Authority::new();
    let hub = authority.hub();
    let url = format!("http://me:proxy-secret@{}", proxy_to(&hub));
    let way = ["--endpoint", "https://far.invalid", "--ca-file", &authority.file()];
    let _worker = hub.worker().args(way).args(["--shared-workspace"]).env("HTTPS_PROXY", &url).start();
    let _cloner = hub.cloner().root("clones").args(way).env("HTTPS_PROXY", &url).start();
    let exec = |args: &[&str]| hub.cli(&["exec"]).args(way).args(args).env("HTTPS_PROXY", &url).start();
    hub.write("work/Cargo.toml", "[package]\nname = 'own'\n[lib]\npath = 'Cargo.toml'\n[dependencies]\nany = { version = '1', registry = 'far' }");
    for (command, reached) in [
        ("curl -sS https://far.invalid/healthz; echo", "\"ok\""),
        ("git ls-remote https://far.invalid/acme/shop", "not found"),
        (
            "npm view --fetch-retries=0 --fetch-timeout=5000 --no-update-notifier --registry https://far.invalid any",
            "404",
        ),
        (
            "python3 -m pip download -vv --disable-pip-version-check --index-url https://far.invalid any",
            "404",
        ),
        ("CARGO_REGISTRIES_FAR_INDEX=sparse+https://far.invalid/ cargo fetch", "config.json not found"),
    ] {
        let mut program = exec(&["bash", "-c", command]);
        program.exit_code();
        assert_has!(program.log(), reached);
    }
    exec(&["--pool", "any", "--repo", "far.invalid/acme/shop", "true"]).says("' not found");
}
