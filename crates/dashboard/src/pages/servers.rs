//! The team's MCP servers and the viewer's own.

use maud::{Markup, html};
use paddock_protocol::mcp::{NewLogin, ServerEntry, ServerSummary};
use paddock_protocol::team::Holder;

use crate::Result;
use crate::problem::Problem;
use crate::view::{Section, Tone, chips, empty, table};
use crate::visit::Visit;

const EXAMPLE: &str = r#"{"url": "https://mcp.example.com/mcp", "headers": {"Authorization": "Bearer …"}}"#;

pub(crate) async fn list(visit: Visit) -> Result {
    let (holder, holders) = visit.holder(Section::SERVERS)?;
    let servers = visit.caller.mcp_servers(holder).await?;
    let content = html! {
        @if servers.is_empty() {
            @let hint = format!("paddock mcp-servers{} set NAME FILE", if holder == Holder::Team { " --team" } else { "" });
            (empty("No MCP servers yet", "Add one below, or from a terminal:", &[&hint]))
        } @else {
            (table(&["Name", "Runs", "Program or host", "Is given", ""], &html! { @for server in &servers { (row(&visit, holder, server)) } }))
        }
        form.card.stack #new method="post" action=(Section::SERVERS.link().join(holder)) {
            h2 { "Add or replace a server" }
            div.pair { label { "Name" input name="name" required placeholder="tracker" autocomplete="off"; } }
            label { "Entry" span.hint { "As in " code { "mcp.json" } ": a " code { "url" } ", or a " code { "command" } " with " code { "args" } " and " code { "env" } ". It is stored encrypted." }
                textarea.code name="entry" rows="4" required spellcheck="false" autocomplete="off" placeholder=(EXAMPLE) {}
            }
            div.row { button.primary data-done="Server saved" { "Save the server" } (visit.form_parts()) }
        }
        @if !visit.viewer.is_limited {
            form.card.stack #login method="post" action=(Section::SERVERS.link().join("login")) {
                h2 { "Sign in to a server" }
                p.hint { "For a server of yours or the team’s that uses OAuth. Only your agents get your tokens." }
                div.row { input name="name" required aria-label="Server’s name" placeholder="Its name"; button { "Get a sign-in link" } (visit.form_parts()) }
            }
        }
    };
    Section::SERVERS
        .page("Agents get these servers’ tools beside the built-in ones.")
        .with_actions(holders)
        .show(&visit, &content)
}

pub(crate) async fn set(visit: Visit) -> Result {
    let (fields, entry) = (&visit.fields, ServerEntry(visit.fields.object("entry")?));
    visit.caller.set_mcp_server(fields.get("holder")?, fields.text("name").trim(), entry).await?;
    visit.done()
}

pub(crate) async fn delete(visit: Visit) -> Result {
    visit.caller.delete_mcp_server(visit.fields.get("holder")?, visit.fields.text("name")).await?;
    visit.done()
}

pub(crate) async fn log_in(visit: Visit) -> Result {
    let login = visit.caller.begin_login(visit.fields.text("name").trim(), &NewLogin::default()).await?;
    // The server chose this address.
    let url = url::Url::parse(&login.url).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
    let url = url.ok_or_else(|| Problem::invalid("the server’s sign-in address is not a web address"))?;
    let link = html! { a href=(url) target="_blank" rel="noreferrer" { "Sign in at " (url.host_str().unwrap_or_default()) } };
    visit.reply(Tone::Good, &link)
}

fn row(visit: &Visit, holder: Holder, server: &ServerSummary) -> Markup {
    let (name, delete) = (&server.name, Section::SERVERS.link().join(holder).join("delete"));
    html! {
        tr id={ "server-" (name) } {
            th scope="row" { (name) }
            td data-label="Runs" { @if server.command.is_some() { "In the seat" } @else { "Remotely" } }
            td data-label="At" { (chips(server.command.iter().chain(&server.origin))) }
            td data-label="Is given" { (chips(server.env_names.iter().chain(&server.header_names))) }
            td.buttons { (visit.risky_button("Delete", &delete, name, &format!("Delete the server “{name}”?"))) }
        }
    }
}
