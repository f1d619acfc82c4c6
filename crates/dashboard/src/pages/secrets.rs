//! The team's secrets and the viewer's own. Values go in and never come out.

use maud::{Markup, html};
use paddock_protocol::secrets::{NewSecret, SecretSummary};
use paddock_protocol::team::Holder;

use crate::Result;
use crate::view::{Section, Tone, ago, chips, empty, notice, prose, table};
use crate::visit::Visit;

pub(crate) async fn list(visit: Visit) -> Result {
    let (holder, holders) = visit.holder(Section::SECRETS)?;
    let secrets = visit.caller.secrets(holder).await?;
    let is_withheld = visit.is_admin() && !visit.caller.settings().await?.sync_secrets;
    let content = html! {
        @if is_withheld {
            div #withheld { (notice(Tone::Warn, &html! { (prose("No seat gets secrets while `syncSecrets` is off in ")) a href=(Section::SETTINGS.link()) { "Settings" } "." })) }
        }
        @if secrets.is_empty() {
            @let hint = format!("paddock secrets{} set NPM_TOKEN", if holder == Holder::Team { " --team" } else { "" });
            (empty("No secrets yet", "Add one below, or from a terminal:", &[&hint]))
        } @else {
            (table(&["Name", "Only for", "Set", ""], &html! { @for secret in &secrets { (row(&visit, holder, secret)) } }))
        }
        form.card.stack #new method="post" action=(Section::SECRETS.link().join(holder)) {
            h2 { "Add or replace a secret" }
            div.pair {
                label { "Name" input.code name="name" required pattern="[A-Za-z_][A-Za-z0-9_]*" title="Letters, digits and _" placeholder="NPM_TOKEN" autocomplete="off"; }
                label { "Only for these repositories" input name="repositories" placeholder="Blank: all, or as it was before"; }
            }
            label { "Value" textarea.code.masked name="value" rows="2" required autocomplete="off" spellcheck="false" {} }
            div.row { button.primary data-done="Secret saved" { "Save the secret" } (visit.form_parts()) }
        }
    };
    let about = "Variables for seats on workers with `--sync-dashboard-secrets`. They are masked in output.";
    Section::SECRETS.page(about).with_actions(holders).show(&visit, &content)
}

pub(crate) async fn set(visit: Visit) -> Result {
    let fields = &visit.fields;
    let repos = Some(fields.list("repositories")?).filter(|repos| !repos.is_empty());
    let new = NewSecret { value: fields.text("value").to_owned(), repos };
    visit.caller.set_secret(fields.get("holder")?, fields.text("name").trim(), new).await?;
    visit.done()
}

pub(crate) async fn delete(visit: Visit) -> Result {
    visit.caller.delete_secret(visit.fields.get("holder")?, visit.fields.text("name")).await?;
    visit.done()
}

fn row(visit: &Visit, holder: Holder, secret: &SecretSummary) -> Markup {
    let (name, delete) = (&secret.name, Section::SECRETS.link().join(holder).join("delete"));
    html! {
        tr id={ "secret-" (name) } {
            th.code scope="row" { (name) }
            td data-label="Only for" { @if secret.repos.is_empty() { span.hint { "Any repository" } } @else { (chips(&secret.repos)) } }
            td data-label="Set" { (ago(secret.updated_at)) }
            td.buttons { (visit.risky_button("Delete", &delete, name, &format!("Delete {name}? Its value cannot be got back."))) }
        }
    }
}
