//! Filling `${env:NAME}`, `${workspaceFolder}` and their kin into a server's settings.

use std::path::Path;

use super::{Server, Transport};

/// What placeholders stand for.
pub struct Placeholders<'a> {
    /// `${workspaceFolder}`.
    pub root: &'a Path,
    /// `${userHome}`.
    pub home: &'a Path,
    /// `${env:NAME}` and `${NAME}`.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Sync),
}

impl Placeholders<'_> {
    /// Fills every setting, once: what a variable holds is never read as a placeholder. The error names one with no value.
    pub fn fill(&self, server: &mut Server) -> Result<(), String> {
        match &mut server.transport {
            Transport::Stdio(stdio) => {
                // An argument may be a script, with variables of its own.
                for script in [&mut stdio.command].into_iter().chain(&mut stdio.args) {
                    *script = self.expand(script, script.contains(char::is_whitespace))?;
                }
                stdio
                    .env
                    .values_mut()
                    .chain(&mut stdio.env_file)
                    .chain(&mut stdio.cwd)
                    .try_for_each(|text| self.replace(text))
            }
            Transport::Http(http) => {
                let client = http
                    .client
                    .iter_mut()
                    .flat_map(|client| [&mut client.id].into_iter().chain(&mut client.secret));
                [&mut http.url]
                    .into_iter()
                    .chain(http.headers.values_mut())
                    .chain(client)
                    .try_for_each(|text| self.replace(text))
            }
        }
    }

    fn replace(&self, text: &mut String) -> Result<(), String> {
        self.expand(text, false).map(|filled| *text = filled)
    }

    fn expand(&self, mut rest: &str, may_be_script: bool) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(before, inside)| Some((before, inside.split_once('}')?)))
        {
            filled += before;
            match self.value(name) {
                Some(value) => filled += &value,
                None if may_be_script && !name.starts_with("env:") => {
                    filled += &rest[before.len()..rest.len() - after.len()];
                }
                None => return Err(format!("nothing fills its `${{{name}}}`")),
            }
            rest = after;
        }
        Ok(filled + rest)
    }

    fn value(&self, name: &str) -> Option<String> {
        match name {
            "workspaceFolder" | "workspaceRoot" => Some(self.root.display().to_string()),
            "workspaceFolderBasename" => Some(self.root.file_name()?.display().to_string()),
            "userHome" => Some(self.home.display().to_string()),
            "pathSeparator" | "/" => Some("/".into()),
            _ => {
                let name = name.strip_prefix("env:").unwrap_or(name);
                let (name, default) =
                    name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
                (self.variable)(name).or(default.map(str::to_owned))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Placeholders;

    #[test]
    fn placeholders_are_filled_once_or_named() {
        let variable = |name: &str| (name == "A").then(|| "${userHome}".to_owned());
        let placeholders =
            Placeholders { root: "/srv/app".as_ref(), home: "/h".as_ref(), variable: &variable };
        let filled =
            placeholders.expand("${env:A} ${A} ${B:-b} ${workspaceFolderBasename}${/}x ${open", false);
        assert_eq!(filled.as_deref(), Ok("${userHome} ${userHome} b app/x ${open"));
        assert_eq!(placeholders.expand("${B}", false), Err("nothing fills its `${B}`".into()));
        assert_eq!(placeholders.expand("B=1; echo ${B}", true).as_deref(), Ok("B=1; echo ${B}"));
    }
}
