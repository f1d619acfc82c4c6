//! The operator's cargo, npm and pip settings. Their tokens are left out unless that login is allowed.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::{Draft, redact};
use crate::Login;

/// A seat has its own cache and nowhere else to install to.
const PLACES: &[&str] = &["cache", "cache-dir", "cache_dir", "prefix", "target-dir", "tmp"];
const CA_FILES: &[&str] = &["cafile", "cainfo", "cert"];

impl Draft<'_> {
    pub(super) fn copy_package_settings(&mut self) {
        let config = self.config;
        self.copy_lines(config.place("NPM_CONFIG_USERCONFIG", ".npmrc").as_deref(), ".npmrc", Login::Npm);
        let pip = config
            .variable("PIP_CONFIG_FILE")
            .map(PathBuf::from)
            .or_else(|| Some(config.place("XDG_CONFIG_HOME", ".config")?.join("pip/pip.conf")));
        self.copy_lines(pip.as_deref(), ".config/pip/pip.conf", Login::Pip);
        self.copy_lines(
            config.home().map(|home| home.join(".pip/pip.conf")).as_deref(),
            ".pip/pip.conf",
            Login::Pip,
        );

        let Some(cargo) = config.place("CARGO_HOME", ".cargo") else { return };
        let settings =
            ["config", "config.toml"].iter().map(|name| cargo.join(name)).find(|file| file.is_file());
        self.copy_toml(settings.as_deref(), ".cargo/config.toml");
        if config.logins.contains(&Login::Cargo) {
            self.copy_toml(Some(&cargo.join("credentials.toml")), ".cargo/credentials.toml");
            for (name, token) in
                config.environment.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()))
            {
                if name.starts_with("CARGO_REGISTR") && name.ends_with("_TOKEN") {
                    self.secrets.push(token.to_owned());
                    self.set(name, token);
                }
            }
        }
    }

    /// Copies a file of `name = value` lines.
    fn copy_lines(&mut self, from: Option<&Path>, to: &'static str, login: Login) {
        let Some(text) = from.and_then(read) else { return };
        let mut copy = String::new();
        // A comment may be a token that was switched off.
        for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
            let (name, value) = line
                .split_once('=')
                .map_or(("", ""), |(name, value)| (name.trim(), value.trim().trim_matches(['"', '\''])));
            if redact::is_secret_name(name) || name == "key" || name.ends_with("keyfile") {
                if !self.config.logins.contains(&login) {
                    continue;
                }
                // npm fills in `${NAME}` from the environment.
                let variable = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
                let filled = variable.and_then(|name| Some((name, self.config.variable(name)?)));
                self.secrets.push(filled.map_or(value, |(_, secret)| secret).to_owned());
                self.variables.extend(filled.map(|(name, secret)| (name.into(), secret.into())));
            } else if PLACES.contains(&name) {
                continue;
            } else if CA_FILES.contains(&name) {
                self.grant_named_file(value);
            }
            copy += &self.redact_urls(line, Some(login));
            copy.push('\n');
        }
        self.home_files.push((to, copy.into_bytes()));
    }

    fn copy_toml(&mut self, from: Option<&Path>, to: &'static str) {
        let Some((from, text)) = from.and_then(|from| Some((from, read(from)?))) else { return };
        let Ok(mut table) = text.parse::<Table>() else {
            return tracing::warn!("seats do not get `{}`, because it is not valid TOML", from.display());
        };
        // Cargo also reads this file by itself when a root lies below its home, and fails if it may not.
        if !text.lines().any(redact::is_secret_name) && redact::logins_in(&text).is_empty() {
            self.grant_named_file(from);
        }
        self.redact_table(&mut table);
        self.home_files.push((to, table.to_string().into_bytes()));
    }

    fn redact_table(&mut self, table: &mut Table) {
        let is_allowed = self.config.logins.contains(&Login::Cargo);
        table.retain(|name, _| !PLACES.contains(&name) && (is_allowed || !redact::is_secret_name(name)));
        for (name, value) in table {
            match value {
                Value::Table(inner) => self.redact_table(inner),
                Value::String(text) if redact::is_secret_name(name) => {
                    self.secrets.extend(text.split_whitespace().last().map(str::to_owned));
                }
                Value::String(text) if CA_FILES.contains(&name.as_str()) => self.grant_named_file(&*text),
                Value::String(text) => *text = self.redact_urls(text, Some(Login::Cargo)),
                _ => {}
            }
        }
    }
}

fn read(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).trim_start_matches('\u{feff}').to_owned())
}
