//! The team's `hooks.json`.

use maud::html;
use paddock_protocol::config_file::items;
use paddock_protocol::hooks::TeamHooks;
use serde_json::Value;

use crate::Result;
use crate::view::{Section, Tone, empty, sentence};
use crate::visit::Visit;

const EXAMPLE: &str = r#"{"version": 1, "hooks": {"beforeShellExecution": [{"matcher": "git push", "command": "echo '{\"permission\": \"ask\"}'"}]}}"#;

pub(crate) async fn show(visit: Visit) -> Result {
    let document = Value::Object(visit.caller.team_hooks().await?.0);
    let has_none = document["hooks"].as_object().is_none_or(serde_json::Map::is_empty);
    let content = html! {
        @if has_none { (empty("The team has no hooks", "To have an admin approve every `git push`, save this below:", &[EXAMPLE])) }
        form.card.stack #hooks method="post" action=(Section::HOOKS.link()) {
            label { "hooks.json" textarea.code.tall name="hooks" rows="16" required spellcheck="false" { (format!("{document:#}")) } }
            div.row { button.primary data-done="Hooks saved" { "Save the hooks" } (visit.form_parts()) }
        }
    };
    let about = "They run in every seat that begins from now on, where the agent cannot reach them.";
    Section::HOOKS.page(about).show(&visit, &content)
}

pub(crate) async fn set(visit: Visit) -> Result {
    let TeamHooks(saved) = visit.caller.set_team_hooks(TeamHooks(visit.fields.object("hooks")?)).await?;
    let Some(notices) = saved.get("notices") else { return visit.done() };
    let remarks = items(notices).iter().filter_map(|notice| notice["message"].as_str());
    visit.reply(
        Tone::Warn,
        &html! { p { "Saved, with remarks:" } @for remark in remarks { p { (sentence(remark)) } } },
    )
}
