//! Secrets: variables that the hub keeps encrypted and gives to seats.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, RepoUrl, Timestamp};

/// Masking anything shorter would mangle ordinary text.
pub const MIN_MASKED_BYTES: usize = 6;
const MAX_STORED_BYTES: usize = 32 << 10;
const MAX_ENV_VARS: usize = 50;
const MAX_ENV_VAR_BYTES: usize = 4096;

/// The body of `PUT /secrets/{name}`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    /// From 1 byte to 32 KiB. It cannot be read back.
    pub value: String,
    /// If any are given, only an agent of one of these gets it, and only on a worker that serves that repository.
    /// Left out, a secret that is replaced keeps its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repos: Option<Vec<RepoUrl>>,
}

impl NewSecret {
    /// Checks that it can be the variable `name`.
    pub fn check(&self, name: &str) -> Result<(), Invalid> {
        check_variable(name, &self.value, MAX_STORED_BYTES)
    }
}

/// A stored secret, without its value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretSummary {
    /// The variable's name.
    pub name: String,
    /// The only repositories that it is for. Empty means all.
    pub repos: Vec<RepoUrl>,
    /// When it was last set.
    pub updated_at: Timestamp,
}

/// Secret variables by name. `Debug` shows only the names.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EnvVars(pub BTreeMap<String, String>);

impl EnvVars {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Checks the limits on those of one request.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.0.len() > MAX_ENV_VARS {
            return Err(Invalid(format!("`envVars` takes at most {MAX_ENV_VARS}")));
        }
        self.0.iter().try_for_each(|(name, value)| check_variable(name, value, MAX_ENV_VAR_BYTES))
    }
}

impl fmt::Debug for EnvVars {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

fn check_variable(name: &str, value: &str, limit: usize) -> Result<(), Invalid> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || !(1..=255).contains(&name.len()) || name.starts_with(|first: char| first.is_ascii_digit())
    {
        // Someone who writes `NAME=value` for a name must not see it repeated.
        let shown = name.split_inclusive('=').next().unwrap_or_default();
        return Err(Invalid::new(
            "variable name",
            shown,
            "use 1 to 255 letters, digits and `_`, with no digit first",
        ));
    }
    let upper = name.to_ascii_uppercase();
    if upper.starts_with("CURSOR_") || upper.contains("CURSOR_SANDBOX") {
        return Err(Invalid::new("variable name", name, "names with `CURSOR_` are the worker's own"));
    }
    if !(1..=limit).contains(&value.len()) || value.contains('\0') {
        return Err(Invalid(format!("the value of `{name}` must have 1 to {limit} bytes, and no NUL")));
    }
    Ok(())
}
