//! Whether a checkout is fit for another agent, as far as can be told without running git in it.

use std::fs;

use crate::Checkout;
use crate::checkout::config;

/// What `git clone` and `git checkout` set by themselves.
const USUAL: &[(&str, &[&str])] = &[
    (
        "core",
        &[
            "bare",
            "filemode",
            "ignorecase",
            "logallrefupdates",
            "precomposeunicode",
            "repositoryformatversion",
            "symlinks",
        ],
    ),
    ("extensions", &["objectformat", "refstorage"]),
    ("remote", &["fetch", "url"]),
    ("branch", &["merge", "remote"]),
];

/// Paths in a repository, and what each shows.
const SIGNS: &[(&[&str], &str)] = &[
    (
        &[
            "BISECT_LOG",
            "CHERRY_PICK_HEAD",
            "MERGE_HEAD",
            "REVERT_HEAD",
            "index.lock",
            "rebase-apply",
            "rebase-merge",
            "sequencer",
        ],
        "an operation in progress",
    ),
    (&["modules", "../.gitmodules"], "submodules"),
    (&["commondir", "objects/info/alternates", "worktrees"], "ties to another checkout"),
    (&["config.worktree", "info/attributes", "info/grafts"], "git settings that are not the default"),
];

impl Checkout {
    /// The error says why it is not. [`REUSE`](crate::scripts::REUSE) checks the rest.
    pub fn check_reusable(&self) -> Result<(), String> {
        let repository = self.repository();
        if !self.has_own_repository() {
            return Err("it is a linked worktree or a submodule".into());
        }
        for (paths, shown) in SIGNS {
            if let Some(path) = paths.iter().find(|path| repository.join(path).symlink_metadata().is_ok()) {
                return Err(format!("it has {shown} ({})", path.trim_start_matches("../")));
            }
        }
        let mut hooks = fs::read_dir(repository.join("hooks"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|hook| hook.file_name());
        if let Some(hook) = hooks.find(|name| !name.as_encoded_bytes().ends_with(b".sample")) {
            return Err(format!("it has the git hook `{}`", hook.display()));
        }
        self.unusual_setting()?
            .map_or(Ok(()), |key| Err(format!("it has git settings that are not the default ({key})")))
    }

    fn unusual_setting(&self) -> Result<Option<String>, String> {
        let config = config(self.repository()).ok_or("its git settings cannot be read")?;
        for section in config.sections() {
            let name = section.header().name().to_string().to_lowercase();
            let usual = USUAL.iter().find(|(usual, _)| *usual == name).map_or(&[][..], |(_, keys)| keys);
            let is_elsewhere = match name.as_str() {
                "remote" => section.header().subsection_name().is_none_or(|remote| remote != "origin"),
                "branch" => section.value("remote").is_some_and(|remote| remote != "origin"),
                _ => false,
            };
            let mut keys = section.value_names().map(|key| key.clone().to_lowercase());
            if let Some(key) = keys.find(|key| is_elsewhere || !usual.contains(&key.as_str())) {
                return Ok(Some(format!("{name}.{key}")));
            }
        }
        Ok((config.strings("remote.origin.url").unwrap_or_default().len() != 1)
            .then(|| "remote.origin.url".into()))
    }
}
