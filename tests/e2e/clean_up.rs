//! What becomes of clones, and of the work in them, when a claim ends or sleeps.

use nix::sys::signal::Signal;
use paddock_tests::{Agent, GitServer, Hub, Run, Setting, assert_has, eventually, until};
use serde_json::json;

use super::BACKEND;

fn shop() -> (GitServer, Hub) {
    let git = GitServer::start();
    git.commit("acme/shop", "echo one >file");
    let hub = git.hub(BACKEND);
    (git, hub)
}

fn claim(git: &GitServer, hub: &Hub) -> Agent {
    hub.agent_on(json!([{"url": git.url("acme/shop")}]))
}

/// The first file that the timeline names, once the clones are gone.
#[track_caller]
fn saved(hub: &Hub, agent: &Agent) -> String {
    let line =
        eventually("the work is saved", || Some(agent.timeline().split_once("work_saved: ")?.1.to_owned()));
    until("the clones are gone", || hub.sh("ls -A").is_empty());
    line.split('`').nth(3).unwrap().to_owned()
}

/// Runs git commands on a bundle's branches, in a new clone.
fn recover(git: &GitServer, bundle: &str, commands: &str) -> String {
    git.sh(&format!("cd $(mktemp -d -p ../outside); git clone -q --bare ../../served/acme/shop.git .; git fetch -q {bundle} '+refs/heads/*:refs/heads/*'; {commands}"))
}

#[test]
fn unpushed_work_is_bundled_and_the_clone_goes_whatever_was_done_to_it() {
    for setting in Setting::all() {
        let (git, hub) = shop();
        hub.write("outside/kept/file", "kept");
        let _worker = hub.cloner().setting(setting).start();
        let (agent, outside) = (claim(&git, &hub), hub.at("outside"));
        agent.sh(&format!(
            "echo committed >file; git commit -qam Own; echo stashed >file; git stash -q
             mkdir -p locked/in; echo loose >locked/in/new; ln -s {outside}/kept link; mkfifo pipe
             git config core.fsmonitor 'touch {outside}/marker'; git config filter.own.clean 'touch {outside}/marker; cat'; echo '* filter=own' >.gitattributes
             chmod 0 locked/in locked ."
        ));
        agent.leave();
        let shown = recover(
            &git,
            &saved(&hub, &agent),
            "git show main:file paddock/stash-0:file paddock/uncommitted:locked/in/new",
        );
        assert_eq!(shown, "committed\nstashed\nloose");
        assert_eq!(hub.sh("cd ../outside; find . -type f"), "./kept/file");
    }
}

#[test]
fn pushed_work_needs_no_bundle_and_a_broken_repository_is_saved_as_files() {
    let (git, hub) = shop();
    let _worker = hub.cloner().start();
    let tidy = claim(&git, &hub);
    tidy.sh("git checkout -qb topic; echo two >file; git commit -qam Two; git push -q origin topic");
    tidy.leave();
    for damage in [
        "rm -rf .git",
        "echo broken >.git/HEAD",
        "git config filter.own.clean false; git config filter.own.required true; echo '* filter=own' >.gitattributes",
    ] {
        let agent = claim(&git, &hub);
        agent.sh(&format!("echo precious >file; {damage}"));
        agent.leave();
        assert_eq!(hub.sh(&format!("tar -xOf {} ./file", saved(&hub, &agent))), "precious");
    }
    assert!(!tidy.timeline().contains("work_saved"));
}

#[test]
fn a_single_use_worker_saves_the_work_before_it_is_torn_down() {
    let (git, hub) = shop();
    let spawn = hub.script("spawn", "exec worker --pool --clone-git-repos start");
    let teardown = hub.script("teardown", "ls ~/.local/share/paddock/worker/bundles >$STAGE/torn-down");
    let _controller = hub.controller(&["--pool", "any", "--spawn", &spawn, "--teardown", &teardown]);
    let agent = claim(&git, &hub);
    agent.sh("echo precious >file");
    agent.leave();
    until("it is torn down", || hub.read("torn-down").contains(".bundle"));
    assert_eq!(recover(&git, &saved(&hub, &agent), "git show paddock/uncommitted:file"), "precious");
}

#[test]
fn the_next_worker_cleans_up_after_a_crash() {
    let (git, hub) = shop();
    let mut worker = hub.cloner().args(["--worker-id", "first"]).start();
    let agent = claim(&git, &hub);
    agent.sh("echo precious >file");
    worker.kill();
    agent.post("/archive", json!({})).is(200);
    let _next = hub.cloner().start();
    assert_eq!(recover(&git, &saved(&hub, &agent), "git show paddock/uncommitted:file"), "precious");
}

#[test]
fn clones_sleep_with_their_claim_and_an_agent_that_has_lost_them_is_told() {
    let (git, hub) = shop();
    hub.cli(&["pools", "create", "any", "--wake-timeout", "600"]).succeed();
    let start = || hub.cloner().args(["--worker-id", "sleeper"]).start();
    let (mut worker, agent) = (start(), claim(&git, &hub));
    agent.sh("echo precious >file");
    for is_lost in [false, true] {
        agent.end_run("finish").is(200);
        worker.signal(Signal::SIGTERM);
        assert_eq!(worker.exit_code(), 0);
        if is_lost {
            hub.sh("rm -rf shop .paddock-*");
        } else {
            let _bystander = hub.cloner().start();
            assert_eq!(claim(&git, &hub).sh("echo $(basename $PWD; cat file)"), "shop_2 one");
        }
        worker = start();
        if is_lost {
            assert_has!(agent.error("shell", json!({"command": "touch ran"})), "workspace_reset");
        }
        assert_eq!(
            agent.sh("git fetch && cat file && ! test -e ran"),
            if is_lost { "one" } else { "precious" }
        );
    }
}

#[test]
fn work_is_saved_from_every_corner_of_git_and_outlives_its_base_branch() {
    let (git, hub) = shop();
    git.commit("acme/lib", "true");
    git.commit("acme/shop", "echo '*.gen' >.gitignore; echo one >other; git clone -q ../../../served/acme/lib.git; printf '[submodule \"lib\"]\\npath = lib\\nurl = ../lib.git' >.gitmodules");
    git.commit("acme/shop", "git checkout -qb topic; echo topic >file");
    git.commit("acme/shop", "git checkout -q main; echo two >file");
    let _worker = hub.cloner().start();
    let commit = "echo precious >new; git add new; git commit -qm Own";
    let agents = [
        "git checkout -q topic; echo precious >other; ! git rebase --autostash main".to_owned(),
        "git worktree add -q $TMPDIR/side -b side; echo precious >$TMPDIR/side/new".to_owned(),
        "echo precious >new.gen; git add -f new.gen".to_owned(),
        format!("git checkout -q --detach; {commit}; git checkout -q main"),
        format!("git checkout -q topic; {commit}; git init -q --bare ~/own; git remote add own ~/own; git push -q own topic"),
        format!("git checkout -qb paddock/uncommitted; {commit}; git checkout -q main; touch more"),
    ].map(|script| {
        let agent = claim(&git, &hub);
        agent.sh(&script);
        agent.leave();
        (saved(&hub, &agent), script)
    });
    let unfilled = claim(&git, &hub);
    unfilled.sh("echo precious >lib/new");
    unfilled.leave();
    assert_eq!(hub.sh(&format!("tar -xOf {}", saved(&hub, &unfilled))), "precious");
    let removed = hub.agent_on(json!([{"url": git.url("acme/shop")}, {"url": git.url("acme/lib")}]));
    removed.sh(&format!("(cd lib; {commit}); git submodule deinit -q -f lib"));
    removed.leave();
    assert!(saved(&hub, &removed).ends_with("-lib.bundle"));

    git.sh("cd ../served/acme/shop.git; git branch -qD topic; git gc -q --prune=now");
    for (bundle, script) in agents {
        assert!(
            !recover(&git, &bundle, "git grep precious $(git rev-parse --branches) || true").is_empty(),
            "{script}"
        );
    }
}

#[test]
fn a_directory_that_has_taken_a_clones_place_is_left_alone() {
    let (git, hub) = shop();
    let mut worker = hub.cloner().start();
    let agent = claim(&git, &hub);
    agent.sh("true");
    worker.kill();
    hub.sh("mv shop ../outside; mkdir shop; touch shop/own");
    agent.post("/archive", json!({})).is(200);
    let mut next = hub.cloner().start();
    next.says("is not what this worker made there");
    until("the record is gone", || hub.sh("ls -A") == "shop");
    assert!(hub.path("work/shop/own").exists());
}
