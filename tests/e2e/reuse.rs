//! One agent never sees what another left.

use nix::sys::signal::Signal;
use paddock_tests::{Hub, Run, Setting, assert_has, marker, processes_with, until};

fn checkout() -> Hub {
    let hub = Hub::start();
    hub.init_repo();
    hub.sh("mkdir -p src/deep; echo code >src/deep/main; git add .; git commit -qm Second");
    hub
}

/// Has one agent run a command and leave, and gives the worker's state afterwards.
fn visit(hub: &Hub, command: &str) -> String {
    let agent = hub.agent();
    agent.sh(command);
    agent.leave();
    paddock_tests::eventually("it has cleaned up", || {
        hub.worker_states().pop().filter(|state| state != "in_use")
    })
}

#[test]
fn a_worker_whose_roots_are_unchanged_is_cleaned_and_reused() {
    for setting in Setting::all() {
        let hub = checkout();
        let _worker = hub.worker().setting(setting).start();
        let left = marker();
        let canaries = "~/canary $TMPDIR/canary";
        let command = format!(
            "touch {canaries}; export CANARY=1; sleep {left} & git status; git log; cat README; touch src/brief; rm src/brief; git rm -q --cached README"
        );
        assert_eq!(visit(&hub, &command), "idle");
        assert_eq!(processes_with(&left), []);
        assert_eq!(
            hub.agent()
                .sh(&format!("ls {canaries} 2>/dev/null; echo ${{CANARY-none}}; git status --porcelain")),
            "none"
        );
    }
}

#[test]
fn any_kind_of_change_makes_it_spent() {
    for change in [
        "touch new",
        "touch ignored.log",
        "mkdir src/empty",
        "rm src/deep/main",
        "mv src/deep src/moved",
        "chmod 700 src",
        "touch -r README ~/time; echo HELLO >README; touch -r ~/time README",
        "git branch planted",
        "git config core.pager planted",
        "echo planted >.git/hooks/pre-commit",
        "echo planted | git hash-object -w --stdin",
    ] {
        let hub = checkout();
        let _worker = hub.worker().start();
        assert_eq!(visit(&hub, change), "spent", "{change}");
    }
}

#[test]
fn the_operators_own_changes_between_agents_do_not_count() {
    let hub = checkout();
    let _worker = hub.worker().start();
    assert_eq!(visit(&hub, "true"), "idle");
    hub.sh("echo update >src/deep/new; git add .; git commit -qm Update; sleep 0.05");
    assert_eq!(visit(&hub, "git status; cat src/deep/new"), "idle");
}

#[test]
fn a_spent_worker_says_so_across_a_restart_until_it_is_reset() {
    let hub = checkout();
    let (mut worker, first) = hub.seat(&[]);
    first.sh("touch canary");
    worker.kill();

    let mut worker = hub.worker().args(["--worker-id", "box"]).start();
    let second = hub.agent();
    let ways_out =
        ["canary", "--reset git", "--reset COMMAND", "paddock workers reset box", "--shared-workspace"];
    for said in [
        second.waits_because("workers_spent"),
        worker.says("is spent"),
        hub.cli(&["workers", "show", "box"]).succeed(),
        hub.worker().args(["--worker-id", "box"]).command("debug").run().stdout,
    ] {
        assert!(ways_out.iter().all(|way| said.contains(way)), "{said}");
    }
    hub.sh("rm canary");
    hub.cli(&["workers", "reset", "box"]).succeed();
    assert_eq!(second.sh("ls"), "README\nsrc");
}

#[test]
fn a_spent_worker_leaves_at_its_idle_timeout() {
    let hub = checkout();
    let (mut worker, agent) = hub.seat(&["--idle-release-timeout", "1"]);
    agent.sh("touch canary");
    agent.leave();
    assert_eq!(worker.exit_code(), 0);
}

#[test]
fn a_second_worker_on_the_same_directory_declines_and_the_call_waits() {
    let hub = checkout();
    let (_first, _second) = (hub.worker().start(), hub.worker().start());
    hub.agent().sh("touch canary");
    let next = hub.agent();
    next.begin("look", serde_json::json!({"command": "ls"}));
    until("it has declined", || {
        hub.worker_states() == ["spent", "in_use"] && next.get("/calls/look")["status"] == "queued"
    });
    let _clean = hub.worker().root("clean").start();
    assert_eq!(next.outcome("look")["result"]["stdout"], "");
}

const MESS: &str = "git checkout -qb topic; echo committed >README; git commit -qam Work; echo stashed >README; git stash -q
    echo uncommitted >src/new; touch build.log; rm src/deep/main; git init -q nested; git -C nested commit -q --allow-empty -m x
    git config core.fsmonitor 'touch $OUTSIDE/ran'; printf '#!/bin/sh\\ntouch ../outside/ran' >.git/hooks/post-checkout; chmod +x .git/hooks/*
    echo hidden >.git/objects/note; rm -r .git/info; ln -s ../../outside .git/info";

#[test]
fn reset_git_saves_the_work_and_restores_the_checkout() {
    for setting in Setting::all() {
        let hub = checkout();
        let state = "git for-each-ref; git status --porcelain --ignored -b; git config --local -l; git stash list; git cat-file --batch-all-objects --batch-check; ls -AR src";
        let before = hub.sh(state);
        let _worker = hub.worker().setting(setting).args(["--reset", "git"]).start();
        assert_eq!(visit(&hub, &MESS.replace("$OUTSIDE", &hub.at("outside"))), "idle");
        assert_eq!(
            hub.agent()
                .sh(&format!("{state}; ls .git/objects/note .git/hooks/post-checkout 2>/dev/null || true")),
            before
        );
        assert_eq!(hub.sh("ls -A ../outside"), "");

        let recover = "cp -r . ../copy; cd ../copy; git fetch -q ~/.local/share/paddock/worker/bundles/*.bundle 'refs/heads/*:refs/saved/*'
                       git show saved/topic:README saved/paddock/stash-0:README saved/paddock/uncommitted:src/new";
        assert_eq!(hub.sh(recover), "committed\nstashed\nuncommitted");
    }
}

#[test]
fn reset_git_is_a_way_out_for_a_worker_that_is_spent_already() {
    let hub = checkout();
    let mut worker = hub.worker().start();
    assert_eq!(visit(&hub, "git commit -q --allow-empty -m Work; touch canary"), "spent");
    worker.signal(Signal::SIGTERM);
    worker.exit_code();
    let _worker = hub.worker().args(["--reset", "git"]).start();
    assert_eq!(hub.agent().sh("ls; git log -1 --format=%s"), "README\nsrc\nSecond");
    assert_has!(hub.worker().root("plain").args(["--reset", "git"]).run().stderr, "no `.git` directory");
}

#[test]
fn a_reset_command_runs_confined_and_its_failure_leaves_the_worker_spent() {
    let hub = checkout();
    let script = hub.write("clean", "#!/bin/sh\ntouch ../outside/ran; rm canary");
    hub.sh("chmod +x ../clean");
    let _worker = hub.worker().args(["--reset", script.to_str().unwrap()]).start();
    assert_eq!(visit(&hub, "touch canary"), "idle");
    assert_eq!(visit(&hub, "! ls canary; touch other"), "spent");
    assert_has!(hub.agent().waits_because("workers_spent"), "the reset failed", "cannot remove");
    assert_eq!(hub.sh("ls -A ../outside"), "");
}

#[test]
fn reset_git_keeps_what_the_agent_never_touched() {
    let hub = checkout();
    hub.sh("mkdir cache used; touch secret.log 'my notes' cache/a used/a edited.log");
    let _worker = hub.worker().args(["--reset", "git"]).start();
    assert_eq!(visit(&hub, "touch new.log src/new used/b; echo x >edited.log; ln -s cache link"), "idle");
    assert_eq!(hub.sh("git ls-files --others"), "cache/a\nmy notes\nsecret.log");
}

#[test]
fn a_declined_call_whose_run_has_ended_is_cancelled() {
    let hub = checkout();
    let (_first, first) = hub.seat(&[]);
    let second = hub.worker().start();
    first.sh("touch canary");
    second.signal(Signal::SIGSTOP);
    let next = hub.agent();
    next.begin("look", serde_json::json!({"command": "ls"}));
    assert_eq!(next.get("/calls/look")["status"], "running");
    next.end_run("finish").is(200);
    second.signal(Signal::SIGCONT);
    assert_eq!(next.outcome("look")["status"], "cancelled");
}
