//! Bare copies of remotes, which the workers of a machine share and no agent can write to.

use std::fmt::Write;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{SHA256, digest};
use paddock_protocol::agents::Repo;
use tokio::time::sleep;

use crate::refs::Listing;
use crate::{Git, Start};

/// A mirror that has not been used for this long is removed.
const LIFETIME: Duration = Duration::from_hours(30 * 24);
const LOCK_POLL: Duration = Duration::from_millis(20);

/// The mirror of one remote. Errors are for people, and may hold whatever git has said.
pub struct Mirror {
    dir: PathBuf,
    url: String,
}

/// What an update has found.
#[derive(Clone, Debug)]
pub struct Update {
    /// Where the checkout starts.
    pub start: Start,
    /// Whether that commit uses Git LFS. If so, the mirror has its files.
    pub uses_lfs: bool,
}

impl Mirror {
    /// The mirror of `url` among those in `mirrors`. It need not exist yet.
    pub fn of(mirrors: &Path, url: String) -> Self {
        let plain = url.trim_end_matches('/').trim_end_matches(".git");
        let name =
            digest(&SHA256, plain.as_bytes()).as_ref()[..16].iter().fold(String::new(), |mut name, byte| {
                write!(name, "{byte:02x}").ok();
                name
            });
        Self { dir: mirrors.join(name), url }
    }

    /// The bare repository.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The remote.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Brings it up to date, with all that `repo` needs.
    ///
    /// The remote is always asked, so a mirror gives nobody a repository that their own login does not reach.
    pub async fn update(&self, git: &Git, repo: &Repo) -> Result<Update, String> {
        let _turn = self.lock(File::try_lock).await?;
        let listing = match self.refresh(git).await? {
            Some(listing) => listing,
            None => self.create(git).await?,
        };
        let start = self.resolve(git, &listing, repo).await?;
        let uses_lfs = match &start.commit {
            Some(commit) => self.fetch_large_files(git, commit).await?,
            None => false,
        };
        Ok(Update { start, uses_lfs })
    }

    /// Keeps it as it is until the file is dropped. Do not update any mirror meanwhile.
    pub async fn hold(&self) -> Result<File, String> {
        self.lock(File::try_lock_shared).await
    }

    /// Removes it, unless it is in use.
    pub async fn discard(&self) {
        remove_unless_locked(&self.dir).await;
    }

    /// Removes those in `mirrors` that have not been used for 30 days.
    pub async fn evict(mirrors: &Path) {
        for entry in fs::read_dir(mirrors).into_iter().flatten().flatten() {
            let age =
                entry.metadata().and_then(|lock| lock.modified()).ok().and_then(|used| used.elapsed().ok());
            if entry.path().extension().is_some_and(|extension| extension == "lock") && age > Some(LIFETIME) {
                remove_unless_locked(&entry.path().with_extension("")).await;
            }
        }
    }

    async fn lock(&self, attempt: fn(&File) -> Result<(), TryLockError>) -> Result<File, String> {
        let failed = |error| format!("could not lock `{}`: {error}", self.dir.display());
        self.dir.parent().map(fs::create_dir_all).transpose().map_err(failed)?;
        let file = File::create(self.dir.with_extension("lock")).map_err(failed)?;
        file.set_modified(SystemTime::now()).map_err(failed)?;
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
    }

    /// Gives nothing if there is no mirror yet, or it is damaged.
    async fn refresh(&self, git: &Git) -> Result<Option<Listing>, String> {
        if !self.dir.exists() {
            return Ok(None);
        }
        let (theirs, ours) = tokio::join!(list(git, self.url.as_ref()), list(git, &self.dir));
        let theirs = theirs?;
        if ours.as_ref() == Ok(&theirs) {
            return Ok(Some(theirs));
        }
        let fetch = async {
            self.fetch(git, &["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).await?;
            if let Some(head) = &theirs.head {
                git.run(Some(&self.dir), &["symbolic-ref", "--", "HEAD", head]).await?;
            }
            list(git, &self.dir).await
        };
        Ok(fetch
            .await
            .inspect_err(|_| {
                tracing::warn!("the mirror `{}` cannot be updated, so it is made again", self.dir.display());
            })
            .ok())
    }

    /// It appears whole or not at all.
    async fn create(&self, git: &Git) -> Result<Listing, String> {
        let draft = self.dir.with_extension("draft");
        tokio::fs::remove_dir_all(&draft).await.ok();
        let args = [
            "clone",
            "--quiet",
            "--bare",
            "--template=",
            "--no-local",
            "--",
            &self.url,
            &draft.to_string_lossy(),
        ];
        git.run(None, &args).await?;
        tokio::fs::remove_dir_all(&self.dir).await.ok();
        fs::rename(&draft, &self.dir).map_err(|error| format!("could not keep the mirror: {error}"))?;
        list(git, &self.dir).await
    }

    async fn resolve(&self, git: &Git, listing: &Listing, repo: &Repo) -> Result<Start, String> {
        if let Some(name) = repo.pull_request_ref().map_err(|invalid| invalid.to_string())? {
            let own = name.replacen("refs/", "refs/paddock/", 1);
            self.fetch(git, &[&format!("+{name}:{own}")]).await?;
            let commit = self.commit(git, &own).await?;
            return Ok(Start { branch: listing.branch_at(&commit), commit: Some(commit) });
        }
        let Some(name) = repo.starting_ref.as_deref().filter(|name| !matches!(*name, "" | "HEAD")) else {
            return listing
                .default_start()
                .ok_or_else(|| "it has no default branch; give a `startingRef`".into());
        };
        let is_id = name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_whole_id = is_id && matches!(name.len(), 40 | 64);
        if let Some(start) = listing.find(name).filter(|_| !is_whole_id) {
            return Ok(start);
        }
        let missing = || format!("it has no branch, tag or commit `{name}`");
        if is_whole_id && self.commit(git, name).await.is_err() {
            self.fetch(git, &[&format!("{name}:refs/paddock/commits/{name}")])
                .await
                .map_err(|why| format!("{}: {why}", missing()))?;
        }
        let commit = if is_id { self.commit(git, name).await.ok() } else { None };
        Ok(Start { commit: Some(commit.ok_or_else(missing)?), branch: None })
    }

    /// Returns whether the commit has any.
    async fn fetch_large_files(&self, git: &Git, commit: &str) -> Result<bool, String> {
        let search = ["grep", "--quiet", "-E", "^[^#]*filter=lfs", commit, "--", ":(glob)**/.gitattributes"];
        if git.run(Some(&self.dir), &search).await.is_err() {
            return Ok(false);
        }
        git.run(None, &["lfs", "version"])
            .await
            .map_err(|_| "it uses Git LFS, and the worker has no `git-lfs`; install that")?;
        let args = ["-c", "lfs.storage=lfs", "lfs", "fetch", "--include=", "--exclude=", &self.url, commit];
        git.run(Some(&self.dir), &args)
            .await
            .map(|_| true)
            .map_err(|why| format!("its LFS files could not be fetched: {why}"))
    }

    async fn fetch(&self, git: &Git, refspecs: &[&str]) -> Result<(), String> {
        git.run(
            Some(&self.dir),
            &[&["fetch", "--quiet", "--prune", "--no-tags", "--", &self.url], refspecs].concat(),
        )
        .await
        .map(drop)
    }

    async fn commit(&self, git: &Git, name: &str) -> Result<String, String> {
        Ok(git
            .run(Some(&self.dir), &["rev-parse", "--verify", &format!("{name}^{{commit}}")])
            .await?
            .trim()
            .to_owned())
    }
}

async fn list(git: &Git, place: &Path) -> Result<Listing, String> {
    let args = [Path::new("ls-remote"), Path::new("--symref"), Path::new("--"), place];
    Ok(Listing::parse(&git.run(None, &args).await?))
}

/// The lock file stays, because another worker may be waiting on it.
async fn remove_unless_locked(mirror: &Path) {
    if let Ok(lock) = File::open(mirror.with_extension("lock"))
        && lock.try_lock().is_ok()
    {
        for dir in [mirror, &mirror.with_extension("draft")] {
            tokio::fs::remove_dir_all(dir).await.ok();
        }
    }
}
