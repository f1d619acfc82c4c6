//! The team's settings. The form is made from their schema, so a new setting is on it by itself.

use std::sync::LazyLock;

use maud::{Markup, html};
use paddock_protocol::json;
use paddock_protocol::team::Settings;
use serde_json::{Map, Value};

use crate::Result;
use crate::view::{Section, prose, words};
use crate::visit::Visit;

static SCHEMA: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    schemars::schema_for!(Settings).to_value()["properties"].as_object().cloned().unwrap_or_default()
});

pub(crate) async fn show(visit: Visit) -> Result {
    let settings = json::to_value(&visit.caller.settings().await?);
    let (switches, others): (Vec<_>, Vec<_>) =
        SCHEMA.iter().partition(|(_, schema)| schema["type"] == "boolean");
    let content = html! {
        form.stack.narrow #settings method="post" action=(Section::SETTINGS.link()) {
            @for group in [switches, others] {
                div.card.flush { @for (name, schema) in group { (setting(name, schema, &settings[name])) } }
            }
            div.row.save { button.primary data-done="Settings saved" { "Save the settings" } (visit.form_parts()) }
        }
    };
    Section::SETTINGS
        .page("For the whole team. A blank field goes back to its default.")
        .show(&visit, &content)
}

/// Saves only what the admin has changed, so a page that has been open for a while undoes nobody else's change.
pub(crate) async fn set(visit: Visit) -> Result {
    let mut patch = Map::new();
    for (name, schema) in &*SCHEMA {
        let value = match schema["type"].as_str() {
            Some("boolean") => Value::Bool(!visit.fields.text(name).is_empty()),
            Some("integer") => visit.fields.optional::<u64>(name)?.into(),
            _ => visit.fields.optional::<String>(name)?.into(),
        };
        let was = visit.fields.text(&format!("was.{name}"));
        if !was.is_empty() && json::to_string(&value) != was {
            patch.insert(name.clone(), value);
        }
    }
    visit.caller.update_settings(patch).await?;
    visit.done()
}

fn setting(name: &str, schema: &Value, value: &Value) -> Markup {
    html! {
        label.setting {
            span {
                (words(name).replace("self hosted", "self-hosted").replace("scm", "source-control")) " " code { (name) }
                span.hint.below { (prose(schema["description"].as_str().unwrap_or_default())) }
            }
            @match value {
                Value::Bool(is_on) => { input type="checkbox" role="switch" name=(name) checked[*is_on]; }
                Value::Number(number) => { input type="number" min="0" name=(name) value=(number); }
                _ => { input name=(name) value=[value.as_str()]; }
            }
            input type="hidden" name={ "was." (name) } value=(value) data-keep autocomplete="off";
        }
    }
}
