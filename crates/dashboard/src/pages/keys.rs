//! API keys.

use maud::{Markup, html};
use paddock_hub::{KeySummary, NewKey, Owner};
use paddock_protocol::team::Role;
use secrecy::ExposeSecret;

use crate::Result;
use crate::view::{Section, Tone, ago, badge, chips, command, pager, table};
use crate::visit::Visit;

const ROLES: [(Role, &str); 4] = [
    (Role::User, "own agents and machines"),
    (Role::ServiceAccount, "own agents, and the fleet"),
    (Role::Worker, "only connects pool workers"),
    (Role::Admin, "everything"),
];

pub(crate) async fn list(visit: Visit) -> Result {
    let page = visit.caller.keys(visit.fields.optional("cursor")?.as_ref()).await?;
    let rows = html! { @for key in &page.items { (row(&visit, key)) } };
    let content = html! {
        (table(&["Key", "Owner", "Role", "Limited to", "Made", ""], &rows))
        (pager(&visit, &Section::KEYS.link(), page.next_cursor))
        @if visit.is_admin() { (form(&visit)) }
    };
    let about = if visit.is_admin() {
        "Revoking a key also ends its tokens, streams and sessions."
    } else {
        "Your keys. Revoke one that has leaked, and ask an admin for a new one."
    };
    Section::KEYS.page(about).show(&visit, &content)
}

pub(crate) async fn create(visit: Visit) -> Result {
    let (fields, role) = (&visit.fields, visit.fields.get("role")?);
    let owner = fields.optional::<String>("owner")?.map(|name| {
        if role == Role::User || name.contains('@') {
            Owner::Member(name)
        } else {
            Owner::ServiceAccount(name)
        }
    });
    let (name, pools, repos) =
        (fields.optional("name")?, fields.list("pools")?, fields.list("repositories")?);
    let secret = visit.caller.create_key(NewKey { role, owner, name, pools, repos }).await?;
    let reply =
        html! { p { "Copy the new key now. It cannot be shown again." } (command(secret.expose_secret())) };
    visit.reply(Tone::Good, &reply)
}

pub(crate) async fn revoke(visit: Visit) -> Result {
    visit.caller.revoke_key(&visit.fields.get("key")?).await?;
    visit.done()
}

fn row(visit: &Visit, key: &KeySummary) -> Markup {
    let question = if key.is_current {
        "Revoke the key that you are signed in with? That signs you out.".to_owned()
    } else {
        format!("Revoke the key “{}”? It stops working at once.", key.name)
    };
    let limits =
        key.pools.iter().map(|pool| format!("pool={pool}")).chain(key.repos.iter().map(ToString::to_string));
    html! {
        tr id=(key.id) {
            th scope="row" { (key.name) @if key.is_current { " " (badge(Tone::Busy, "This session")) } span.hint.id { (key.id) } }
            td data-label="Owner" { (key.owner) }
            td.tight data-label="Role" { (key.role) }
            td data-label="Limited to" { (chips(limits)) }
            td data-label="Made" { (ago(key.created_at)) }
            td.buttons {
                @if key.is_revoked { (badge(Tone::Plain, "Revoked")) }
                @else { (visit.risky_button("Revoke", &Section::KEYS.link().join(&key.id).join("revoke"), "", &question)) }
            }
        }
    }
}

fn form(visit: &Visit) -> Markup {
    html! {
        form.card.stack #new method="post" action=(Section::KEYS.link()) {
            h2 { "Make a key" }
            div.pair {
                label { "Owner" span.hint { "A member’s address, or a service account’s name." }
                    input name="owner" placeholder="dev@example.com" autocomplete="off";
                }
                label { "Role" span.hint { "What the key may do." } select name="role" { @for (role, what) in ROLES { option value=(role) { (role) ": " (what) } } } }
                label { "Only these pools" input name="pools" placeholder="All, or such as: default, gpu"; }
                label { "Only these repositories" input name="repositories" placeholder="All, or their URLs, with commas"; }
                label { "Name" input name="name" placeholder="What it is for" autocomplete="off"; }
            }
            div.row { button.primary { "Make the key" } (visit.form_parts()) }
        }
    }
}
