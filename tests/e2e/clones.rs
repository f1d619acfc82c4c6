//! `--clone-git-repos`, against real git over HTTP.

use std::net::TcpListener;

use nix::sys::signal::Signal;
use paddock_tests::{Agent, GitServer, Hub, Run, Setting, assert_has, processes_with, text, until};
use serde_json::json;

use super::BACKEND;

#[test]
fn a_claim_starts_at_its_branch_tag_commit_or_pull_request() {
    let git = GitServer::start();
    let first = git.commit("acme/shop", "echo one >file");
    git.commit("acme/shop", "git tag -a -m Release v1; git checkout -qb topic; echo topic >file");
    let hidden = git.commit("acme/shop", "git checkout -q --detach; echo fork >file");
    git.commit("acme/shop", "git update-ref refs/pull/1/head topic; git update-ref refs/pull/2/head HEAD; git checkout -q main; echo two >file");
    let (hub, url) = (git.hub(BACKEND), git.url("acme/shop"));
    let _worker = hub.cloner().start();
    for (field, value, expected) in [
        ("startingRef", "", "two main"),
        ("startingRef", "topic", "topic topic"),
        ("startingRef", "v1", "one"),
        ("startingRef", &first[..10], "one"),
        ("startingRef", &hidden, "fork"),
        ("prUrl", "https://example.com/acme/shop/pull/1/files", "topic topic"),
        ("prUrl", "https://example.com/acme/shop/pull/2", "fork"),
    ] {
        let agent = hub.agent_on(json!([{"url": url, field: value}]));
        assert_eq!(
            agent.sh(
                "git fsck --no-dangling && echo $(cat file; git branch --show-current; git status --short)"
            ),
            expected,
            "{value}"
        );
        assert_eq!(agent.sh("pwd; git remote get-url origin"), format!("{}\n{url}", hub.at("work/shop")));
        agent.leave();
    }
    assert_eq!(
        hub.cli(&["exec", "--pool", "any", "--repo", "acme/shop", "--ref", "topic", "cat", "file"]).succeed(),
        "topic"
    );
    until("the clones are gone", || hub.sh("ls -A").is_empty());
    assert!(!hub.path("home/.local/share/paddock/worker/bundles").read_dir().unwrap().any(|_| true));
}

#[test]
fn several_repositories_come_with_their_rules_and_hooks_and_none_is_an_empty_directory() {
    let git = GitServer::start();
    git.commit("acme/shop", r#"echo 'Use tabs.' >AGENTS.md; mkdir .cursor; echo '{"hooks": {"sessionStart": [{"command": "pwd >started"}]}}' >.cursor/hooks.json"#);
    git.commit("other/shop", "echo other >file");
    git.sh("git init -q --bare ../served/acme/new.git");
    let hub = git.hub(BACKEND);
    let _worker = hub.cloner().start();
    let agent = hub
        .agent_on(json!(["acme/shop", "other/shop", "acme/new"].map(|repo| json!({"url": git.url(repo)}))));
    let workspace = agent.result("workspace", json!({}));
    assert_eq!(
        workspace["roots"],
        json!(["shop", "shop_2", "new"].map(|name| hub.at(&format!("work/{name}"))))
    );
    assert_has!(workspace["rules"], "Use tabs.");
    assert_eq!(agent.sh("cat started ../shop_2/file"), format!("{}\nother", hub.at("work/shop")));
    agent.sh("cd ../new; git commit -q --allow-empty -m First; git push -q origin HEAD");
    agent.leave();
    assert_eq!(hub.agent_on(json!([])).sh("ls -A; touch file; basename $PWD"), "workspace");
}

#[test]
fn a_repeat_claim_downloads_only_what_is_new_and_no_seat_alters_a_mirror_or_reads_another() {
    for setting in Setting::all() {
        let git = GitServer::start();
        git.commit("acme/secret", "echo secret >file");
        git.commit("acme/shop", "echo one >file");
        let hub = git.hub(BACKEND);
        let _workers = [(); 2].map(|()| hub.cloner().setting(setting).start());
        let claim = |repo| hub.agent_on(json!([{"url": git.url(repo)}]));
        let other = claim("acme/secret");
        other.sh("true");
        let mirrors = hub.at("home/.local/share/paddock/worker/mirrors");
        let foreign = hub.sh(&format!("ls -d {mirrors}/*/"));
        let agent = claim("acme/shop");
        agent.sh("true");
        let own = hub.sh(&format!("ls -d {mirrors}/*/ | grep -v {foreign}"));
        agent.sh(&format!(
            "! cat ../secret/file && ! cat {foreign}HEAD && ! touch {own}planted && ! touch ../planted"
        ));
        agent.sh("chmod -R u+w .git/objects; for pack in .git/objects/pack/*; do echo spoilt >$pack; done");
        agent.leave();

        git.take_requests("");
        let agent = claim("acme/shop");
        assert_eq!((&*agent.sh("git fsck && cat file"), git.take_requests("download").len()), ("one", 0));
        agent.leave();
        git.commit("acme/shop", "echo two >file");
        assert_eq!(claim("acme/shop").sh("cat file"), "two");
    }
}

#[test]
fn a_mirror_opens_nothing_that_the_remote_would_not_and_a_damaged_one_is_made_again() {
    let git = GitServer::start();
    git.commit("acme/shop", "echo one >file");
    let hub = git.hub(BACKEND);
    let _worker = hub.cloner().start();
    let claim = || hub.agent_on(json!([{"url": git.url("acme/shop")}]));
    for damage in ["true", "rm HEAD", "rm objects/pack/*"] {
        let agent = claim();
        assert_eq!(agent.sh("cat file"), "one");
        agent.leave();
        until("the seat has ended", || hub.sh("ls -A").is_empty());
        hub.sh(&format!("cd ~/.local/share/paddock/worker/mirrors/*/; {damage}"));
    }
    let agent = claim();
    assert_eq!(agent.sh("cat file"), "one");
    agent.leave();
    hub.set(json!({"mintScmTokens": false}));
    let agent = claim();
    until("the clone fails", || agent.timeline().contains("clone_failed: could not clone"));
}

#[test]
fn a_failed_clone_is_tried_four_times_and_its_cause_reaches_why() {
    let git = GitServer::start();
    git.commit("acme/shop", "echo one >file");
    let hub = git.hub(BACKEND);
    let workers = [(); 2].map(|()| hub.cloner().start());
    let [doomed, late] = ["never", "soon"]
        .map(|name| hub.agent_on(json!([{"url": git.url("acme/shop"), "startingRef": name}])));
    doomed.begin("doomed", json!({"command": "true"}));
    late.begin("late", json!({"command": "git branch --show-current"}));
    until("`why` has the cause", || {
        hub.cli(&["why", &late.id]).succeed().contains("no branch, tag or commit `soon`")
    });
    late.waits_because("cloning");
    git.commit("acme/shop", "git branch soon");
    assert_eq!(late.outcome("late")["result"]["stdout"], "soon\n");

    assert_has!(
        doomed.outcome("doomed")["error"]["message"],
        "was not run",
        "no branch, tag or commit `never`"
    );
    assert_eq!(
        (doomed.timeline().matches("clone_failed: ").count(), &doomed.latest_run()["error"]["code"]),
        (4, &json!("clone_failed"))
    );
    assert_has!(hub.cli(&["why", &doomed.id]).succeed(), "`never`");
    assert!(workers.iter().all(|worker| !worker.log().contains("minted-")) && !hub.stores("minted-"));
}

#[test]
fn a_clone_that_hangs_can_be_cancelled_and_holds_up_no_stop() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (hub, url) = (Hub::start(), format!("http://{}/acme/shop", silent.local_addr().unwrap()));
    let mut worker = hub.cloner().start();
    let hang = || {
        let agent = hub.agent_on(json!([{"url": url}]));
        agent.begin("waits", json!({"command": "true"}));
        (agent, silent.accept().unwrap())
    };
    let (agent, _connection) = hang();
    agent.waits_because("cloning");
    agent.post("/archive", json!({})).is(200);
    assert_eq!(agent.outcome("waits")["status"], "cancelled");
    until("git has ended", || processes_with(&url).is_empty());

    let (agent, _connection) = hang();
    worker.signal(Signal::SIGTERM);
    assert_eq!(worker.exit_code(), 0);
    agent.waits_because("no_workers");
    assert_eq!((&agent.get("/calls/waits")["status"], hub.sh("ls -A")), (&json!("queued"), String::new()));
}

#[test]
fn no_url_or_ref_is_an_option_or_a_path_and_flags_that_do_not_fit_are_refused() {
    let hub = Hub::start();
    for (pool, flags, cause) in [
        (None, &[][..], "only for pool workers"),
        (Some("default"), &[], "other than `default`"),
        (Some("any"), &["--label", "repo=acme/shop"], "`repo` label"),
        (Some("any"), &["--reset", "true"], "drop --reset"),
    ] {
        let ran = hub.cloner().pool(pool).args(flags).run();
        assert_eq!(ran.code, 2, "{}", ran.stderr);
        assert_has!(ran.stderr, cause);
    }
    hub.sh("mkdir ../few; ln -s $(command -v bash) ../few");
    assert_has!(hub.cloner().env("PATH", hub.at("few")).run().stderr, "--clone-git-repos needs git");

    hub.sh("git init -q ../outside/repo; git -C ../outside/repo commit -q --allow-empty -m First");
    let (_worker, local) = (hub.cloner().start(), hub.at("outside/repo"));
    for repo in [
        json!({"url": local}),
        json!({"url": format!("file://{local}")}),
        json!({"url": "--upload-pack=touch/x/y"}),
        json!({"url": "https://example.com/acme/shop", "startingRef": "--upload-pack=touch"}),
        json!({"url": "https://example.com/acme/shop", "prUrl": "--all"}),
    ] {
        hub.api.post("/v1/agents", json!({"env": {"type": "pool", "name": "any"}, "repos": [repo]})).is(400);
    }
    for (url, cause) in [("outside/repo", "names no host"), ("ext::touch/x", "not allowed")] {
        let agent = hub.agent_on(json!([{"url": url}]));
        until("the clone fails", || agent.timeline().contains("clone_failed"));
        assert_has!(agent.timeline(), cause);
        agent.end_run("cancel");
        agent.post("/archive", json!({})).is(200);
    }
}

#[test]
fn a_host_with_no_token_source_is_cloned_with_the_workers_own_settings() {
    let (git, hub) = (GitServer::start(), Hub::start());
    git.commit("acme/shop", "echo one >file");
    git.write("tokens/own-secret", "acme/shop");
    hub.write("home/.git-credentials", git.host().replace("//", "//me:own-secret@") + "\n");
    hub.sh(&format!(
        "git config --global credential.helper store; git config --global url.{}/.insteadOf git@git.invalid:",
        git.host()
    ));
    let _worker = hub.cloner().start();
    let agent = hub.agent_on(json!([{"url": "git@git.invalid:acme/shop.git"}]));
    assert_eq!(agent.sh("cat file; ! git fetch 2>/dev/null && ! grep -r own-secret .git ~"), "one");
}

#[test]
fn a_granted_submodule_is_at_its_pin_and_another_is_named_and_sent_no_token() {
    let git = GitServer::start();
    git.commit("public/leaf", "echo leaf >file");
    let add = |repo: &str, path: &str, url: &str| {
        format!(
            "git clone -q {} {path}; git config -f .gitmodules submodule.{path}.path {path}; git config -f .gitmodules submodule.{path}.url {url};",
            git.at(&format!("served/{repo}.git"))
        )
    };
    git.commit(
        "acme/lib",
        &format!("echo pinned >file; {}", add("public/leaf", "leaf", &git.url("public/leaf"))),
    );
    git.commit("acme/closed", "echo closed >file");
    git.commit(
        "acme/shop",
        &(add("acme/lib", "lib", "../lib.git") + &add("acme/closed", "closed", &git.url("acme/closed"))),
    );
    git.commit("acme/lib", "echo later >file");
    let hub = git.hub(BACKEND);
    let _worker = hub.cloner().start();
    let agent = hub.agent_on(json!([{"url": git.url("acme/shop")}, {"url": git.url("acme/lib")}]));
    let call = agent.call("shell", json!({"command": "cat lib/file lib/leaf/file; ls closed; git status --short; git -C lib fetch && git -C lib remote get-url origin"}));
    assert_eq!(text(&call["result"]["stdout"]), format!("pinned\nleaf\n{}\n", git.url("acme/lib")), "{call}");
    assert_has!(call["notices"], "submodule_skipped", "`closed`", "add it to the agent's `repos`");
    let tokens = git.take_requests("closed");
    assert!(!tokens.is_empty() && tokens.iter().all(Option::is_none));
    agent.sh("echo changed >lib/file");
    agent.leave();
    until("the submodule's work is saved", || agent.timeline().contains("-lib.bundle"));
}

#[test]
fn a_clean_checkout_is_reused_and_any_other_is_left_alone_with_a_reason() {
    let git = GitServer::start();
    git.commit("acme/shop", "echo one >file; echo built >.gitignore");
    let hub = git.hub(BACKEND);
    let url = git.url("acme/shop");
    hub.sh(&format!("git clone -q {} ../outside/clean; git -C ../outside/clean remote set-url origin {url}; touch ../outside/clean/built", git.at("served/acme/shop.git")));
    git.commit("acme/shop", "echo two >file");
    let worker = hub.cloner().start();
    let visit = |prepare: &str| -> (Agent, String) {
        hub.sh(&format!("rm -rf kept; cp -a ../outside/clean kept; cd kept; {prepare}"));
        let agent = hub.agent_on(json!([{"url": url}]));
        let found = agent.sh("echo $(basename $PWD; cat file)");
        agent.leave();
        until("only the checkout is left", || hub.sh("ls -A") == "kept");
        (agent, found)
    };
    assert_eq!(visit("true").1, "kept two");
    assert_eq!(hub.sh("cd kept; git status -sb; ls"), "## main...origin/main\nbuilt\nfile");

    let marker = hub.at("outside/marker");
    for (prepare, reason) in [
        ("echo changed >file", "modified files"),
        ("git update-index --assume-unchanged file; echo hid >file", "modified files"),
        (
            "git checkout -qb own; git commit -q --allow-empty -m Own; git checkout -q main",
            "unpushed commits",
        ),
        ("echo changed >file; git stash -q", "stashed changes"),
        ("git commit -q --allow-empty -m Own; git tag own; git reset -q --hard HEAD~", "unpushed commits"),
        ("git bisect start", "operation in progress"),
        ("touch .gitmodules", "submodules"),
        (&format!("git config core.fsmonitor 'touch {marker}'"), "not the default (core.fsmonitor)"),
        ("touch .git/hooks/post-checkout", "git hook `post-checkout`"),
        (
            "mkdir -p .cursor/rules; echo '*' >.cursor/.gitignore; touch .cursor/rules/own.mdc",
            "untracked rules",
        ),
        ("mkdir src; touch src/AGENTS.md", "such as src/AGENTS.md"),
    ] {
        let (agent, found) = visit(prepare);
        assert_eq!(found, "shop two", "{prepare}");
        assert_has!(agent.timeline(), "checkout_refused", reason);
        assert_has!(worker.log(), reason);
        assert_ne!(hub.read("work/kept/file"), "two\n");
    }
    assert!(!hub.path("outside/marker").exists());
}

#[test]
fn a_worker_directory_that_is_the_checkout_serves_one_claim_at_a_time() {
    let git = GitServer::start();
    git.commit("public/shop", "echo one >file");
    let (hub, url) = (git.hub(BACKEND), git.url("public/shop"));
    hub.sh(&format!("git clone -q {url} ."));
    let _workers = ["one", "two"].map(|name| hub.cloner().args(["--data-dir", &hub.at(name)]).start());
    let places = [(); 2].map(|()| hub.agent_on(json!([{"url": url}])).sh("touch own; pwd"));
    assert_eq!(places, [hub.at("work"), hub.at("two/clones/shop")]);
    assert_eq!(hub.sh("git status --short"), "?? own");
}

#[test]
fn a_commands_input_and_output_outlast_a_failed_clone() {
    let git = GitServer::start();
    git.commit("acme/shop", "true");
    let hub = git.hub(BACKEND);
    let mut worker = hub.cloner().start();
    let mut exec = hub.cli(&["exec", "--pool", "any", "--repo", "acme/shop", "--ref", "soon", "cat"]);
    let mut exec = exec.stdin(std::fs::File::open(hub.write("input", "typed\n")).unwrap()).start();
    worker.says("no branch, tag or commit `soon`");
    git.commit("acme/shop", "git branch soon");
    assert_eq!(exec.exit_code(), 0);
    assert_has!(exec.log(), "typed");
}
