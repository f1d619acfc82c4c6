//! The `git` suite: Git LFS and `gh`, which not every machine has.

use paddock_tests::{GitServer, Hub, assert_has, require, until};
use serde_json::json;

use super::BACKEND;

const TRACK: &str = "git lfs install --local >/dev/null; mkdir -p art; cd art; git lfs track '*.bin' >/dev/null; echo large >picture.bin; cd ..";

fn shop() -> (GitServer, Hub) {
    require("git-lfs");
    let git = GitServer::start();
    git.commit("acme/shop", TRACK);
    assert_has!(git.sh("git -C acme/shop show HEAD:art/picture.bin"), "oid sha256:");
    let hub = git.hub(BACKEND);
    (git, hub)
}

#[test]
fn large_files_are_real_on_every_claim_and_can_be_pushed_or_are_saved() {
    let (git, hub) = shop();
    let _worker = hub.cloner().start();
    for downloads in [1, 0] {
        let agent = hub.agent_on(json!([{"url": git.url("acme/shop")}]));
        assert_eq!(agent.sh("cat art/picture.bin; git status --short"), "large");
        assert_eq!(git.take_requests("lfs/files").into_iter().flatten().count(), downloads);
        agent.leave();
    }
    let agent = hub.agent_on(json!([{"url": git.url("acme/shop")}]));
    agent
        .sh("echo pushed >art/picture.bin; git commit -qam Own; git push -q; echo unpushed >art/picture.bin");
    agent.leave();
    until("the work is saved", || agent.timeline().contains("-lfs.tar"));
    assert_has!(hub.sh("tar -xOf ~/.local/share/paddock/worker/bundles/*-lfs.tar"), "unpushed");
    assert_eq!(hub.agent_on(json!([{"url": git.url("acme/shop")}])).sh("cat art/picture.bin"), "pushed");
}

#[test]
fn a_submodule_has_its_large_files_too() {
    let (git, hub) = shop();
    git.commit("acme/site", "GIT_LFS_SKIP_SMUDGE=1 git clone -q ../../../served/acme/shop.git; printf '[submodule \"shop\"]\\npath = shop\\nurl = ../shop.git' >.gitmodules");
    let _worker = hub.cloner().start();
    let agent = hub.agent_on(json!([{"url": git.url("acme/site")}, {"url": git.url("acme/shop")}]));
    assert_eq!(agent.sh("cat shop/art/picture.bin"), "large");
}

#[test]
fn a_worker_without_git_lfs_says_so_at_the_clone_that_needs_it() {
    let (git, hub) = shop();
    hub.sh("mkdir ../few; for program in bash cp git mv rm sh; do ln -s $(command -v $program) ../few; done");
    let _worker = hub.cloner().env("PATH", hub.at("few")).start();
    let agent = hub.agent_on(json!([{"url": git.url("acme/shop")}]));
    until("the clone fails", || agent.timeline().contains("uses Git LFS, and the worker has no `git-lfs`"));
}

#[test]
fn gh_gets_a_new_token_each_time_for_the_repository_that_it_is_in() {
    require("gh");
    let git = GitServer::start();
    git.commit("acme/shop", "true");
    git.commit("acme/docs", "true");
    let hub = git.hub(BACKEND);
    let _worker = hub.cloner().start();
    let agent = hub.agent_on(json!([{"url": git.url("acme/shop")}, {"url": git.url("acme/docs")}]));
    // `gh auth token` talks to nobody, and nor does the check for updates when it is switched off.
    assert_eq!(agent.sh("export GH_NO_UPDATE_NOTIFIER=1; gh auth token"), "[paddock:masked]");
    for repo in ["shop", "docs"] {
        git.expire_tokens();
        let token = agent.sh(&format!("cd ../{repo}; gh auth token | cut -d- -f2"));
        assert_eq!(git.read(&format!("tokens/minted-{token}")), format!("acme/{repo}\n"));
    }
}
