// Scenes in the dashboard, for tests/e2e/browser.rs. Any dialog, script error, blocked content or request to another host fails one.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { chromium, type Locator } from "playwright-core";

const [scene, hub, key, hostile, executablePath] = process.argv.slice(2);

const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const page = await (await browser.newContext()).newPage();
page.setDefaultTimeout(60_000);
const faults: string[] = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()));
page.on("request", (request) => request.url().startsWith(`${hub}/`) || faults.push(request.url()));
page.on("dialog", (dialog) => {
  if (dialog.type() !== "confirm") faults.push(`a dialog: ${dialog.message()}`);
  void dialog.accept();
});

async function api(path: string, body: object): Promise<any> {
  const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
  const reply = await fetch(`${hub}/v1${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  assert.ok(reply.ok, await reply.clone().text());
  return reply.json();
}

/** Where signing in has put the dashboard. */
let home = "/dashboard";
const open = (path: string) => page.goto(hub + home + path);
const press = (name: string, within: Locator = page.locator("main")) => within.getByRole("button", { name, exact: true }).first().click();
const see = (text: string, selector = "main") => page.locator(selector).getByText(text).first().waitFor();
const field = (name: string) => page.locator(`main [name="${name}"]:is(input, textarea)`).first();
const hasFocus = (element: Locator) => element.evaluate((node) => node === document.activeElement);
const agentPath = () => new URL(page.url()).pathname.replace(home, "");
const shell = (agent: string, command: string, callId?: string) => api(`${agent}/calls?wait=0`, { tool: "shell", input: { command }, callId });

async function fill(values: Record<string, string>): Promise<void> {
  for (const [name, value] of Object.entries(values)) await field(name).fill(value);
}

async function signIn(path: string): Promise<void> {
  await open(path);
  await page.locator("[name=key]:focus").waitFor();
  await page.keyboard.type(key);
  await page.keyboard.press("Enter");
  await page.locator(".app").waitFor();
  home = new URL(page.url()).pathname.split("/", 3).join("/");
  await page.waitForLoadState();
}

/** The second of two requests is sent only once the first has been shown. */
async function anUpdate(): Promise<void> {
  for (const _ of [1, 2]) await page.waitForRequest(page.url());
}

async function tabTo(element: Locator): Promise<void> {
  await element.waitFor();
  for (let presses = 0; !(await hasFocus(element)); presses++) {
    assert.ok(presses < 60, "Tab does not reach it");
    await page.keyboard.press("Tab");
  }
  assert.notEqual(await element.evaluate((node) => getComputedStyle(node).outlineStyle), "none");
}

async function shortcut(keys: string, heading: string): Promise<void> {
  await page.keyboard.type(keys);
  await page.getByRole("heading", { name: heading, level: 1 }).waitFor();
  await page.waitForLoadState();
}

/** The text is there to be read, made no element, and makes the page no wider than the screen. */
async function isOnlyText(selector = "main"): Promise<void> {
  await see(hostile, selector);
  assert.equal(await page.locator("#pwn, body script").count(), 0, page.url());
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
}

const scenes: Record<string, () => Promise<void>> = {
  async hostile() {
    await page.setViewportSize({ width: 360, height: 740 });
    await page.emulateMedia({ colorScheme: "dark" });
    await signIn("/agents/new");
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), "rgb(16, 20, 18)");
    const quoted = `'${hostile.replaceAll("'", "'\\''")}'`;
    await page.locator("[name=pool]").selectOption(hostile);
    await fill({ name: hostile, labels: `note=${hostile}`, command: `echo ${quoted}; echo ${quoted} >&2; sleep 600`, machine: hostile });
    await press("Start the agent");
    await isOnlyText(".reply");
    await fill({ machine: "", repository: hostile, ref: hostile });
    await press("Start the agent");
    await see("repository", ".reply");
    await fill({ repository: "", ref: "" });
    await press("Start the agent");
    for (const part of ["h1", ".facts", ".asked", ".stdout[data-follow]", ".stderr[data-follow]"]) await isOnlyText(part);
    const agent = agentPath();
    await press("Cancel");
    await see("Cancelled");

    const call = (tool: string, input: object, callId?: string) => api(`${agent}/calls`, { tool, input, callId });
    await call("write_file", { path: hostile, content: `${hostile}\n` });
    await call("edit_file", { path: hostile, edits: [{ oldText: "pwn>", newText: `pwn>${hostile}` }] }, hostile);
    await call("read_file", { path: hostile });
    await call("shell", { command: `echo ${quoted}` });
    await page.getByText("Call another tool").click();
    await fill({ tool: hostile, input: JSON.stringify({ [hostile]: hostile }) });
    await press("Call");
    for (const part of [".tool", ".stdout:not([data-follow])", ".diff"]) await isOnlyText(part);

    const picture = (await page.screenshot({ clip: { x: 0, y: 0, width: 8, height: 8 } })).toString("base64");
    const files = `echo ${picture} | base64 -d >shot.png; mkdir -p "$(dirname ${quoted})"; echo ${quoted} | tee ${quoted} page.html >page.svg`;
    await shell(agent, `cd "$CURSOR_ARTIFACTS_DIR"; ${files}; cd -`);
    await open(`${agent}/artifacts`);
    await isOnlyText("table");
    await page.locator(".preview").scrollIntoViewIfNeeded();
    await page.waitForFunction(() => document.querySelector<HTMLImageElement>(".preview")?.naturalWidth === 8);
    for (const name of ["page.html", "page.svg"]) {
      const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name }).click()]);
      assert.equal(download.suggestedFilename(), name);
    }
    await press("Delete", page.locator("tr", { hasText: "page.svg" }));
    await page.getByText("page.svg").waitFor({ state: "detached" });

    await shell(agent, `sudo ${quoted} \u202e`);
    await open("/approvals");
    await isOnlyText(".notice");
    await see("\\u{202e}", ".asked");
    await fill({ reason: hostile });
    await press("Deny");
    await see("Nothing waits");
    await api("/agents", { name: hostile, env: { type: "pool", name: hostile }, labels: [{ key: "other", value: hostile }] });

    await open("/keys");
    await page.locator("[name=role]").selectOption("service-account");
    await fill({ owner: hostile, name: hostile, pools: hostile });
    await press("Make the key");
    await see("pdk_", ".reply");
    await isOnlyText("table");
    await see("pdk_", ".reply");
    await open("/secrets");
    await fill({ name: "TOKEN", value: `secret ${hostile}` });
    await press("Save the secret");
    await see("TOKEN", "table");
    assert.equal(await field("value").inputValue(), "");
    await open("/mcp-servers");
    await fill({ name: hostile, entry: JSON.stringify({ command: hostile }) });
    await press("Save the server");
    await see("name", ".reply");
    await fill({ name: "server" });
    await press("Save the server");
    await see(hostile.split(" ")[0], "table");
    assert.equal(await page.locator("table img").count(), 0);
    await open("/settings");
    await fill({ defaultPool: hostile });
    await press("Save the settings");
    await see("Settings saved", "#toast");
    await page.reload();
    assert.equal(await field("defaultPool").inputValue(), hostile);
    await open("/hooks");
    await fill({ hooks: JSON.stringify({ version: 1, hooks: { stop: [{ command: hostile }] } }) });
    await press("Save the hooks");
    await see("Hooks saved", "#toast");
    await page.reload();
    assert.equal(JSON.parse(await field("hooks").inputValue()).hooks.stop[0].command, hostile);

    const escaped = encodeURIComponent(hostile);
    const ofAgent = ["", "/changes", "/timeline", `/calls/${escaped}`].map((tab) => agent + tab);
    const filtered = [`/workers?pool=${escaped}&label=note=${escaped}`, `/agents?pool=${escaped}`, `/audit?pool=${escaped}`];
    for (const path of ["", "/workers", "/agents", "/keys", "/audit", ...ofAgent, ...filtered]) {
      await open(path);
      await isOnlyText("main > :not(header)");
    }
  },

  async neighbour() {
    await signIn("");
    const neighbour = createServer((request, reply) => reply.end(`cookies: ${request.headers.cookie}`)).listen(0, "127.0.0.1");
    await once(neighbour, "listening");
    const tab = await page.context().newPage();
    const sentTo = async (path: string) => (await tab.goto(`http://127.0.0.1:${(neighbour.address() as AddressInfo).port}${path}`))?.text();
    for (const path of ["/", "/dashboard", "/dashboard/agents", "/dashboard/~"]) assert.equal(await sentTo(path), "cookies: undefined");
    // The path is all that keeps it back.
    assert.match((await sentTo(home)) ?? "", /paddock_session/);
    neighbour.close();

    for (const other of ["/dashboard", "/dashboard/~0123"]) {
      await page.goto(`${hub}${other}/agents?view=queued`, { waitUntil: "commit" });
      await page.getByRole("heading", { name: "Agents", level: 1 }).waitFor();
      assert.equal(page.url(), `${hub}${home}/agents?view=queued`);
    }
  },

  async keyboard() {
    await signIn("");
    await page.keyboard.press("Tab");
    assert.ok(await hasFocus(page.getByText("Skip to content")));
    await page.keyboard.type("?");
    await see("Keyboard", "#shortcuts");
    await page.keyboard.press("Escape");
    await shortcut("gw", "Workers");
    await tabTo(page.getByRole("button", { name: "Cordon" }));
    await page.keyboard.press("Enter");
    await see("Cordoned");
    assert.ok(await hasFocus(page.getByRole("button", { name: "Uncordon" })));
    await page.keyboard.press("Enter");
    await see("Idle");

    await shortcut("n", "New agent");
    await page.locator("[name=command]:focus").waitFor();
    await page.keyboard.type("echo going $((6 * 7))");
    await page.keyboard.press("Control+Enter");
    await see("going 42");
    await page.waitForLoadState();
    await page.keyboard.type("/touch approved");
    await page.keyboard.press("Control+Enter");
    await see("Awaiting approval");
    assert.ok(await hasFocus(field("command")));
    assert.equal(await field("command").inputValue(), "");
    await page.keyboard.press("Escape");

    await shortcut("gr", "Approvals");
    await page.keyboard.type("/looks fine\n");
    await tabTo(page.getByRole("button", { name: "Approve" }));
    await page.keyboard.press("Space");
    await see("Nothing waits");
    await shortcut("ga", "Agents");
    await tabTo(page.locator("tbody a"));
    await page.keyboard.press("Enter");
    await page.locator(".call", { hasText: "touch approved" }).getByText("Completed").waitFor();
    await tabTo(page.getByRole("button", { name: "Sign out" }));
    await page.keyboard.press("Enter");
    await see("API key");
  },

  async live() {
    await signIn("/agents");
    await see("No agents yet");
    const agent = `/agents/${(await api("/agents", { name: "Newcomer" })).agent.id}`;
    await page.getByRole("link", { name: "Newcomer" }).click();

    await page.getByText("Call another tool").click();
    await field("command").fill("half typed");
    await page.keyboard.press("Home");
    await shell(agent, "echo first é; until test -e go; do sleep 0.05; done; echo second; sleep 600");
    await see("first é", "[data-follow]");
    await shell(agent, "touch go");
    await see("second", "[data-follow]");
    await anUpdate();
    assert.equal(await page.locator(".stdout[data-follow]").textContent(), "first é\nsecond\n");
    await page.keyboard.type("still ");
    assert.equal(await field("command").inputValue(), "still half typed");
    assert.ok(await field("tool").isVisible());

    // The hub runs the command, but its reply is lost.
    await field("command").fill("echo once >>marks");
    await page.route("**/calls", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await press("Run");
    await see("did not answer", ".reply");
    await anUpdate();
    await press("Run");
    await page.locator(".reply", { hasText: "did not answer" }).waitFor({ state: "detached" });
    await page.locator("form[aria-busy]").waitFor({ state: "detached" });
    await fill({ command: "wc -l marks" });
    await press("Run");
    await see("1 marks");

    for (const id of ["one", "two"]) {
      await shell(agent, `sudo ${id}`, id);
      await see(`sudo ${id}`);
    }
    await open("/approvals");
    const reason = page.locator(".call", { hasText: "sudo two" }).locator("[name=reason]");
    await reason.fill("about two");
    await api(`${agent}/calls/one/deny`, {});
    await page.getByText("sudo one").waitFor({ state: "detached" });
    assert.ok(await hasFocus(reason));
    assert.equal(await page.locator(".count").textContent(), "1");

    // The second click of two falls where the next approval's button has just come. Its pause is held, however slow the machine.
    await shell(agent, "sudo three", "three");
    await see("sudo three");
    await page.getByRole("button", { name: "Deny" }).first().click({ trial: true });
    const box = await page.getByRole("button", { name: "Deny" }).first().boundingBox();
    assert.ok(box);
    await page.evaluate(() => new MutationObserver(() => document.getAnimations().forEach((each) => each.pause())).observe(document.body, { childList: true, subtree: true }));
    await page.mouse.click(box.x + 5, box.y + 5);
    await page.getByText("sudo two").waitFor({ state: "detached" });
    await page.mouse.click(box.x + 5, box.y + 5);
    await anUpdate();
    await fill({ reason: "about three" });

    await page.context().setOffline(true);
    await see("not answering", "#offline");
    await page.context().setOffline(false);
    await page.context().clearCookies();
    await see("session has ended", "#offline");
    assert.equal(await field("reason").inputValue(), "about three");
  },
};

try {
  await scenes[scene]();
  assert.deepEqual(faults, []);
  console.log("done");
} catch (error) {
  console.error(page.url(), faults, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
