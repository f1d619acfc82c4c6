//! The logins that are more than a line in a settings file.

use std::path::Path;
use std::process::{Command, Stdio};

use paddock_sandbox::Access;

use super::Draft;
use super::git_settings::setting;
use crate::error::failed;
use crate::{Ability, Login, Result, WorkerError};

impl Draft<'_> {
    pub(super) fn add_logins(&mut self) -> Result<()> {
        for login in &self.config.logins {
            match login {
                Login::Gh => self.add_gh()?,
                Login::Ssh => self.add_ssh()?,
                Login::Git | Login::Npm | Login::Cargo | Login::Pip => {}
            }
        }
        if self.config.logins.contains(&Login::Git) || self.config.abilities.contains(&Ability::ScmTokens) {
            // The seat's credential helper is this executable.
            self.grant_named_file(std::env::current_exe().map_err(failed("find the worker's executable"))?);
        }
        Ok(())
    }

    fn add_gh(&mut self) -> Result<()> {
        let config = self.config;
        let ask_gh = || {
            let asked = Command::new("gh")
                .args(["auth", "token"])
                .env_clear()
                .envs(&config.environment)
                .stdin(Stdio::null())
                .output();
            String::from_utf8(asked.ok().filter(|output| output.status.success())?.stdout).ok()
        };
        let token = ["GH_TOKEN", "GITHUB_TOKEN"]
            .iter()
            .find_map(|name| config.variable(name))
            .map(str::to_owned)
            .or_else(ask_gh);
        let token = token.ok_or_else(|| {
            WorkerError::Config("--allow-credentials gh: run `gh auth login` first, or set GH_TOKEN".into())
        })?;
        let host = config.variable("GH_HOST").unwrap_or("github.com");
        self.set("GH_HOST", host);
        self.set("GH_TOKEN", token.trim());
        self.set("GH_ENTERPRISE_TOKEN", token.trim());
        self.secrets.push(token.trim().to_owned());
        let helper = r#"!f() { echo username=x-access-token; echo "password=$GH_TOKEN"; }; f"#;
        self.home_files.push((
            ".gitconfig",
            setting("credential", Some(&format!("https://{host}")), "helper", helper).into_bytes(),
        ));
        Ok(())
    }

    /// The agent signs for the seat. No private key is handed in.
    fn add_ssh(&mut self) -> Result<()> {
        let agent = self.config.variable("SSH_AUTH_SOCK").filter(|socket| Path::new(socket).exists());
        let agent = agent.ok_or_else(|| {
            WorkerError::Config(
                "--allow-credentials ssh: SSH_AUTH_SOCK names no socket; start `ssh-agent` first".into(),
            )
        })?;
        self.policy.grant(agent, Access::Connect);
        self.set("SSH_AUTH_SOCK", agent);
        // ssh finds its files through the password database, not through HOME.
        for file in [".ssh/config", ".ssh/known_hosts"]
            .iter()
            .filter_map(|file| Some(self.config.home()?.join(file)))
            .collect::<Vec<_>>()
        {
            self.grant_named_file(file);
        }
        Ok(())
    }
}
