//! The hubs, the controller and its workers, and the ways to break them.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use reqwest::Method;
use serde_json::json;

use super::caller::{Caller, History};
use super::{Trial, amnesia};
use crate::{Api, Backend, Hub, PATIENCE, Process, Relay, Run, binary, processes_with};

const HUB_FLAGS: [&str; 2] = ["--worker-grace", "5"];

pub(super) struct Fleet {
    controller: Process,
    /// Beside the hub's own process, with their addresses.
    replicas: Vec<(Process, String)>,
    for_callers: Relay,
    for_workers: Relay,
    hub: Hub,
}

impl Fleet {
    pub(super) fn start(&Trial { replicas, without_deduplication, .. }: &Trial) -> Self {
        let hub =
            if replicas == 0 { Hub::on(Backend::Sqlite, &HUB_FLAGS) } else { Hub::first_replica(&HUB_FLAGS) };
        let with_address = |mut process: Process| {
            let address = process.says("listening on http://");
            (process, address)
        };
        let replicas: Vec<_> = (1..replicas).map(|_| with_address(hub.another("127.0.0.1:0"))).collect();
        let addresses: Vec<_> =
            replicas.iter().map(|(_, address)| address.clone()).chain([hub.address().to_owned()]).collect();
        let for_callers = Relay::to_any(addresses.clone());
        let for_workers = if without_deduplication {
            Relay::to(&amnesia::disguise_calls(hub.address()))
        } else {
            Relay::to_any(addresses)
        };
        // Its output goes to a file, so that it outlives the controller.
        let flags = format!(
            "--pool --wait --shared-workspace --allow-write $STAGE/outside --endpoint {} --worker-dir $STAGE/work",
            for_workers.url
        );
        hub.script("spawn", &format!("exec worker {flags} start >>$STAGE/workers.log 2>&1"));
        Self { controller: start_controller(&hub, &for_callers), replicas, for_callers, for_workers, hub }
    }

    pub(super) fn api(&self) -> Api {
        Api::new(&self.for_callers.url, &self.hub.api.key)
    }

    pub(super) fn store(&self) -> std::path::PathBuf {
        self.hub.path("hub/hub.db")
    }

    pub(super) fn effects(&self) -> String {
        self.hub.at("outside/effects")
    }

    /// Breaks something, and says what.
    pub(super) fn strike(&mut self, random: &mut StdRng) -> &'static str {
        let (kind, choice) = (random.random_range(0..100), random.random::<u64>());
        let mut random: StdRng = rand::SeedableRng::seed_from_u64(choice);
        match kind {
            0..20 => self.kill_hub(random.random_range(0..=self.replicas.len())),
            20..28 => {
                self.workers().choose(&mut random).map(|worker| kill(*worker, Signal::SIGKILL));
                "worker killed"
            }
            28..38 => {
                self.controller.kill();
                self.controller = start_controller(&self.hub, &self.for_callers);
                "controller killed"
            }
            38..46 if self.hub.postgres.is_some() => {
                self.hub.postgres.as_mut().unwrap().crash_and_restart();
                "database restarted"
            }
            38..60 => {
                self.for_workers.cut();
                "links cut"
            }
            60..74 => {
                self.for_callers.cut();
                "callers cut off"
            }
            74..86 => {
                self.for_workers.stall(Duration::from_millis(random.random_range(100..1000)));
                "links stalled"
            }
            _ => {
                self.for_workers.leave_half_open(kind < 99);
                "links half open"
            }
        }
    }

    /// Ends every agent, and names what still runs afterwards.
    pub(super) fn wind_down(&mut self, caller: &Caller, histories: &[History]) -> Vec<String> {
        for history in histories {
            caller.insist(&Method::POST, &format!("/v1/agents/{}/archive", history.agent), &json!({}));
        }
        let (began, left) = (Instant::now(), || [self.workers(), processes_with(&caller.marker)].concat());
        while !left().is_empty() && began.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(100));
        }
        left().iter().map(|pid| format!("process {pid} is still running")).collect()
    }

    fn kill_hub(&mut self, which: usize) -> &'static str {
        match self.replicas.get_mut(which) {
            Some((process, address)) => {
                process.kill();
                *process = self.hub.another(address);
            }
            None => self.hub.crash_and_restart(),
        }
        "hub killed"
    }

    /// Those that this fleet's spawn hook has become.
    fn workers(&self) -> Vec<Pid> {
        let (ours, spawned) = (processes_with(&self.hub.at("work")), self.hub.read("pids"));
        spawned
            .lines()
            .filter_map(|line| line.parse().ok().map(Pid::from_raw))
            .filter(|pid| ours.contains(pid))
            .collect()
    }
}

/// It is started again for as long as it gives up on a hub that is down.
fn start_controller(hub: &Hub, relay: &Relay) -> Process {
    crate::eventually("a controller has started", || {
        let flags = ["--endpoint", &relay.url, "--spawn", &hub.at("spawn"), "--spawn-timeout", "20"];
        let mut controller = hub.client(binary("controller")).args(flags).start();
        crate::until("it starts or fails", || {
            !controller.is_running() || controller.log().contains("controlling workers")
        });
        controller.is_running().then_some(controller)
    })
}
