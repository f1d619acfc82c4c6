//! Bash scripts for a sandbox. Each works on the checkout in the current directory.

/// Saves all work in `$HOME/saved`. It reads the commits that need not be saved from standard input, as
/// [`GitState::tips`](crate::GitState::tips) gives them.
pub const SAVE_WORK: &str = concat!(include_str!("saving.bash"), include_str!("save-work.bash"));

/// Saves what has not been pushed, here and in every checkout below, in `$HOME/saved`. Takes any text if this
/// directory was a clone, and otherwise an empty one.
pub const SAVE_CLONE: &str = concat!(include_str!("saving.bash"), include_str!("save-clone.bash"));

/// Commits the work in those of the checkout's linked worktrees that lie outside it, on branches of their own.
pub const KEEP_WORKTREES: &str = concat!(include_str!("saving.bash"), include_str!("keep-worktrees.bash"));

/// Saves every file in `$HOME/saved`, for when git cannot.
pub const SAVE_FILES: &str =
    r#"mkdir -p "$HOME/saved"; [[ -z $(ls -A) ]] || tar -cf "$HOME/saved/files.tar" ."#;

/// Makes the checkout hold nothing but its refs' history.
///
/// Files and directories outside git stay if nothing in them has changed after its argument, in Unix seconds.
pub const RESTORE_CHECKOUT: &str = include_str!("restore-checkout.bash");

/// Makes an empty directory a checkout. Takes a mirror, its URL, a commit, a branch, and any text if it uses LFS.
pub const POPULATE: &str = include_str!("populate.bash");

/// Prints each submodule's config section, path and URL, with a NUL after each.
pub const LIST_SUBMODULES: &str = include_str!("list-submodules.bash");

/// Checks one submodule out. Takes those three, and a mirror of it or an empty text.
pub const UPDATE_SUBMODULE: &str = include_str!("update-submodule.bash");

/// Brings a clean checkout up to date, or prints why not. Takes a mirror, a commit and a branch.
///
/// Call [`Checkout::check_reusable`](crate::Checkout::check_reusable) first.
pub const REUSE: &str = include_str!("reuse.bash");
