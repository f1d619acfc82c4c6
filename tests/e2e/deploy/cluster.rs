//! A real kube-apiserver and etcd on loopback, with one namespace that enforces `restricted`.

use std::net::TcpListener;
use std::process::Command;

use paddock_tests::{Process, Run, Stage, require, until};
use serde_json::{Value, json};

pub(super) const NAMESPACE: &str = "agents";

pub(super) struct Cluster {
    _servers: [Process; 2],
    url: String,
    pub(super) stage: Stage,
}

impl Cluster {
    pub(super) fn start() -> Self {
        let stage = Stage::default();
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [client, peer, port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let (client, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let etcd = format!(
            "--data-dir etcd --listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        // With no controller manager, nothing would take the finalizer off a deleted volume.
        let apiserver = format!(
            "--etcd-servers {client} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} --cert-dir certs \
             --endpoint-reconciler-type none --service-cluster-ip-range 192.0.2.0/24 --authorization-mode RBAC --token-auth-file tokens \
             --service-account-issuer test --service-account-key-file key --service-account-signing-key-file key \
             --disable-admission-plugins StorageObjectInUseProtection"
        );
        stage.write("work/tokens", "admin-token,admin,1,system:masters\n");
        stage.command(require("openssl")).args(["genrsa", "-out", "key", "2048"]).succeed();
        let servers = [("etcd", etcd), ("kube-apiserver", apiserver)]
            .map(|(name, args)| stage.command(require(name)).args(args.split_whitespace()).start());

        let cluster = Self { _servers: servers, url: format!("https://127.0.0.1:{port}"), stage };
        cluster.write_config("home/.kube/config", "admin-token");
        until("the API server is ready", || cluster.kubectl("get --raw /readyz").run().code == 0);
        cluster.kubectl(&format!("create namespace {NAMESPACE}")).succeed();
        cluster
            .kubectl(&format!("label namespace {NAMESPACE} pod-security.kubernetes.io/enforce=restricted"))
            .succeed();
        cluster
    }

    pub(super) fn kubectl(&self, args: &str) -> Command {
        let mut kubectl = self.stage.command(require("kubectl"));
        kubectl.args(args.split(' '));
        kubectl
    }

    pub(super) fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} --output json")).succeed()).unwrap()
    }

    pub(super) fn count(&self, kind: &str) -> usize {
        self.get(kind)["items"].as_array().unwrap().len()
    }

    /// Writes a kubeconfig, and returns its path.
    pub(super) fn write_config(&self, name: &str, token: &str) -> String {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.stage.at("work/certs/apiserver.crt")}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
        });
        self.stage.write(name, config.to_string()).display().to_string()
    }
}
