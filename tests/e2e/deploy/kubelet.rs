//! Runs a Pod's commands as local processes, with its volumes as directories and its addresses on loopback.

use std::fs;
use std::process::Command;

use base64::Engine;
use paddock_tests::{Process, Run, text};
use serde_json::{Value, json};

use super::cluster::{Cluster, NAMESPACE};

pub(super) struct Kubelet<'a> {
    pub(super) cluster: &'a Cluster,
    /// Where the hub's Service leads.
    pub(super) hub_url: String,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Kubelet<'_> {
    /// Has the API server admit a Deployment's Pod, which is where Pod Security is enforced, and runs it.
    pub(super) fn run_deployment(&self, name: &str) -> Process {
        let spec = self.cluster.get(&format!("deployment/{name}"))["spec"]["template"]["spec"].take();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        self.cluster
            .kubectl("create --dry-run=server --filename")
            .arg(self.cluster.stage.write("pod.json", pod.to_string()))
            .succeed();
        self.run(&pod)
    }

    pub(super) fn run(&self, pod: &Value) -> Process {
        let own = format!("pods/{}", rand::random::<u32>());
        for container in items(&pod["spec"]["initContainers"]) {
            self.command(&pod["spec"], container, &own).succeed();
        }
        self.command(&pod["spec"], &pod["spec"]["containers"][0], &own).start()
    }

    pub(super) fn secret(&self, name: &Value) -> Vec<(String, String)> {
        let decode = |value| {
            String::from_utf8(base64::engine::general_purpose::STANDARD.decode(text(value)).unwrap()).unwrap()
        };
        let secret = self.cluster.get(&format!("secret/{}", text(name)));
        secret["data"].as_object().unwrap().iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }

    fn command(&self, spec: &Value, container: &Value, own: &str) -> Command {
        let mut places = Vec::from(
            ["http", "https"]
                .map(|scheme| (format!("{scheme}://test-hub.{NAMESPACE}.svc:7420"), self.hub_url.clone())),
        );
        places.push(("$(POD_IP):7421".into(), "127.0.0.1:0".into()));
        places.extend(
            ["0.0.0.0:7420", "0.0.0.0:8080"].map(|address| (address.to_owned(), "127.0.0.1:0".to_owned())),
        );
        for mount in items(&container["volumeMounts"]).filter(|mount| mount["mountPath"] != "/tmp") {
            let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
            places.push((text(&mount["mountPath"]).to_owned(), self.provide(volume, own)));
        }
        let localize = |value: &str| {
            places.iter().fold(value.to_owned(), |value, (there, here)| value.replace(there, here))
        };

        let mut words =
            items(&container["command"]).chain(items(&container["args"])).map(|word| localize(text(word)));
        let mut command = self.cluster.stage.command("env");
        command.args(&mut words).env("PATH", super::installed_path("/bin")).env("HOME", "/nowhere");
        command
            .envs(items(&container["envFrom"]).flat_map(|source| self.secret(&source["secretRef"]["name"])));
        for variable in
            items(&container["env"]).filter(|variable| variable["valueFrom"]["fieldRef"].is_null())
        {
            let source = &variable["valueFrom"]["secretKeyRef"];
            let from_secret =
                || self.secret(&source["name"]).into_iter().find(|(key, _)| *key == source["key"]).unwrap().1;
            command
                .env(text(&variable["name"]), variable["value"].as_str().map_or_else(from_secret, localize));
        }
        if spec["automountServiceAccountToken"] != false {
            let token = self
                .cluster
                .kubectl(&format!("create token {}", text(&spec["serviceAccountName"])))
                .succeed();
            command.env("KUBECONFIG", self.cluster.write_config(&format!("{own}/kubeconfig"), &token));
        }
        command
    }

    /// Makes a volume's directory, and returns its path.
    fn provide(&self, volume: &Value, own: &str) -> String {
        let stage = &self.cluster.stage;
        let dir = match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => format!(
                "volumes/{}",
                text(&self.cluster.get(&format!("persistentvolumeclaim/{claim}"))["metadata"]["uid"])
            ),
            None => format!("{own}/{}", text(&volume["name"])),
        };
        fs::create_dir_all(stage.path(&dir)).unwrap();
        if volume["secret"].is_object() {
            for (key, value) in self.secret(&volume["secret"]["secretName"]) {
                stage.write(&format!("{dir}/{key}"), value);
            }
        }
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let mode = format!("{:o}", volume["configMap"]["defaultMode"].as_u64().unwrap());
            for (key, value) in self.cluster.get(&format!("configmap/{name}"))["data"].as_object().unwrap() {
                stage
                    .command("install")
                    .args(["-m", &mode])
                    .arg(stage.write("draft", text(value)))
                    .arg(stage.path(&dir).join(key))
                    .succeed();
            }
        }
        stage.at(&dir)
    }
}
