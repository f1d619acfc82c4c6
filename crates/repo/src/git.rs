//! Running git unconfined, which is safe only where no agent has been.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::Command;

const OLDEST: [u32; 2] = [2, 26];
const SHOWN_LINES: usize = 6;
/// These would point git at some other repository.
const DROPPED: &[&str] = &[
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];
/// Unless the operator says otherwise: nobody answers a prompt, and a transfer that has stalled fails.
const DEFAULTS: &[(&str, &str)] = &[
    ("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh"),
    ("GIT_HTTP_LOW_SPEED_LIMIT", "1"),
    ("GIT_HTTP_LOW_SPEED_TIME", "120"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];

/// The `git` program, with the operator's settings.
#[derive(Clone)]
pub struct Git {
    environment: BTreeMap<OsString, OsString>,
    more_settings: Option<PathBuf>,
}

/// Ends a process group, unless it is told that its leader has ended.
struct Group(Option<Pid>);

impl Git {
    /// Checks that there is one, and that it is new enough.
    pub async fn find(mut environment: BTreeMap<OsString, OsString>) -> Result<Self, String> {
        environment.retain(|name, _| DROPPED.iter().all(|dropped| name != dropped));
        for (name, value) in DEFAULTS {
            environment.entry(name.into()).or_insert_with(|| value.into());
        }
        let git = Self { environment, more_settings: None };
        let said = git.run(None, &["version"]).await?;
        let version: Vec<u32> = said.split([' ', '.', '\n']).filter_map(|part| part.parse().ok()).collect();
        if version[..] < OLDEST[..] {
            Err(format!("{} is older than {}.{}", said.trim(), OLDEST[0], OLDEST[1]))
        } else {
            Ok(git)
        }
    }

    /// The same, with the settings in `file` on top.
    pub fn including(&self, file: PathBuf) -> Self {
        Self { more_settings: Some(file), ..self.clone() }
    }

    /// Gives its output, or the end of what it has complained of. Dropping the future ends it.
    pub(crate) async fn run(
        &self,
        repository: Option<&Path>,
        args: &[impl AsRef<OsStr> + Sync],
    ) -> Result<String, String> {
        let mut git = Command::new("git");
        // Tidying up in the background would go on after the mirror's lock is released.
        git.args(["-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"]);
        if let Some(file) = &self.more_settings {
            git.arg("-c")
                .arg([OsStr::new("include.path="), file.as_os_str()].into_iter().collect::<OsString>());
        }
        git.args(args).env_clear().envs(&self.environment).envs(repository.map(|dir| ("GIT_DIR", dir)));
        git.current_dir(repository.unwrap_or(Path::new("/"))).process_group(0);
        let child = git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = child.map_err(|error| format!("could not run `git`: {error}"))?;
        let mut group = Group(child.id().map(|id| Pid::from_raw(id.cast_signed())));
        let output = child.wait_with_output().await.map_err(|error| error.to_string())?;
        group.0 = None;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        Err(lines[lines.len().saturating_sub(SHOWN_LINES)..].join("; "))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Not SIGKILL, so that git removes its lock files.
        self.0.map(|group| killpg(group, Signal::SIGTERM));
    }
}
