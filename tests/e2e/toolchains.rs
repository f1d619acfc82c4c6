//! The `toolchains` suite: npm, pip, Python and git under the default policy, with no set-up in the project.

use paddock_tests::{Hub, Run, Setting, require};

use paddock_tests::Origin;

/// A registry for npm, pip and git, each with one package that prints its greeting.
fn registry(hub: &Hub) -> Origin {
    require("npm");
    hub.write("source/package/package.json", r#"{"name": "greet", "version": "1.0.0"}"#);
    hub.write("source/package/index.js", "console.log('hello from npm')");
    hub.write("source/greet.py", "print('hello from pip')");
    hub.write("source/greet-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n");
    hub.write(
        "source/greet-1.0.dist-info/WHEEL",
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    );
    hub.write("source/greet-1.0.dist-info/RECORD", "");
    hub.write("site/simple/greet/index.html", "<a href='/greet-1.0-py3-none-any.whl'>greet</a>");
    hub.sh("cd ../source; tar czf ../site/greet.tgz package; python3 -m zipfile -c ../site/greet-1.0-py3-none-any.whl greet.py *.dist-info
            git init -q; git commit -q --allow-empty -m 'hello from git'; git update-server-info; cp -r .git ../site/repo");
    Origin::start(hub.path("site"), None)
}

/// Points the operator's own settings at the registry, and gives the script that installs from it.
fn configure(hub: &Hub, host: &str) -> String {
    let version = format!(
        r#"{{"name": "greet", "version": "1.0.0", "dist": {{"tarball": "http://{host}/greet.tgz"}}}}"#
    );
    hub.write(
        "site/greet",
        format!(
            r#"{{"name": "greet", "dist-tags": {{"latest": "1.0.0"}}, "versions": {{"1.0.0": {version}}}}}"#
        ),
    );
    hub.write(
        "home/.npmrc",
        format!("registry=http://{host}/\naudit=false\nfund=false\nupdate-notifier=false\n"),
    );
    hub.write("home/.config/pip/pip.conf", format!("[global]\nindex-url = http://{host}/simple\ntrusted-host = {host}\ndisable-pip-version-check = true\n"));
    hub.write("work/package.json", "{}");
    hub.write("work/.gitignore", "/node_modules\n/package-lock.json\n/package.json\n/venv\n/clone\n");
    hub.sh("git init -q; git add .; git commit -qm First");
    format!(
        "set -e; npm install --silent greet; node -e 'require(\"greet\")'
         python3 -m venv venv; venv/bin/pip install -q greet; venv/bin/python -c 'import greet'
         git clone -q http://{host}/repo clone; git -C clone log --format=%s; git status --porcelain"
    )
}

const GREETINGS: &str = "hello from npm\nhello from pip\nhello from git";

/// Both need socket pairs, shared memory and semaphores, which are what a careless sandbox breaks.
const CONCURRENCY: &str = "python3 - <<'END'
import asyncio, multiprocessing, pty, tempfile
print(asyncio.run(asyncio.to_thread(abs, -1)), multiprocessing.get_context('fork').Pool(2).map(abs, [-2, -3]))
with multiprocessing.get_context('fork').Manager(), tempfile.TemporaryFile():
    pty.openpty()
END";

#[test]
fn npm_pip_git_and_python_just_work() {
    for setting in Setting::all() {
        let hub = Hub::start();
        let origin = registry(&hub);
        let install = configure(&hub, &origin.address.to_string());
        let (_worker, agent) = (hub.worker().setting(setting).start(), hub.agent());
        assert_eq!(agent.sh(&install), GREETINGS);
        assert_eq!(agent.sh(CONCURRENCY), "1 [2, 3]");
    }
}

#[cfg(feature = "namespaces")]
#[test]
fn they_also_work_through_the_egress_proxy_and_the_hosts_own() {
    let hub = Hub::start();
    let origin = registry(&hub);
    let (install, proxy) =
        (configure(&hub, "registry.test"), crate::namespaces::CorporateProxy::to(origin.address));
    let (_worker, agent) =
        (hub.worker().args(["--egress", "registry.test"]).env("HTTP_PROXY", &proxy.url).start(), hub.agent());
    assert_eq!(agent.sh(&install), GREETINGS);
    assert_eq!(agent.sh(CONCURRENCY), "1 [2, 3]");
}

#[test]
fn a_real_ssh_agent_signs_for_a_seat_that_has_no_key() {
    let hub = Hub::start();
    let socket = hub.at("outside/agent.sock");
    let mut ssh_agent = hub.command(require("ssh-agent")).args(["-D", "-a", &socket]).start();
    ssh_agent.says("SSH_AUTH_SOCK");
    hub.sh(&format!("mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id; SSH_AUTH_SOCK={socket} ssh-add -q ~/.ssh/id"));
    let _worker = hub.worker().args(["--allow-credentials", "ssh"]).env("SSH_AUTH_SOCK", &socket).start();
    hub.agent().sh(&format!("ssh-add -L >key.pub && ssh-add -T key.pub && ! cat {}", hub.at("home/.ssh/id")));
}
