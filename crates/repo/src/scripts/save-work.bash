set -eu -o pipefail
export GIT_AUTHOR_NAME=Paddock GIT_AUTHOR_EMAIL=paddock@localhost
export GIT_COMMITTER_NAME=Paddock GIT_COMMITTER_EMAIL=paddock@localhost
git() { command git --git-dir=.git --work-tree=. -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
mkdir -p "$HOME/saved"

# Bundles the checkout in the current directory as $1, less the commits on standard input, if that leaves anything.
save_work() {
  local saved=$HOME/saved/$1 known parent=() head tree stash count=0 lfs
  known=$(git cat-file --batch-check='^%(objectname)' | { grep '^\^' || true; })

  # Uncommitted changes become one commit, through an index of their own.
  export GIT_INDEX_FILE=$HOME/$1.index
  if head=$(git rev-parse --quiet --verify HEAD); then
    git read-tree "$head"
    parent=(-p "$head")
  fi
  head=$(git write-tree)
  git add --all
  tree=$(git write-tree)
  if [[ $tree != "$head" ]]; then
    tree=$(git commit-tree "${parent[@]}" -m 'Uncommitted changes' "$tree")
    git update-ref refs/heads/paddock/uncommitted "$tree"
  fi

  # Only the newest stash has a ref.
  for stash in $(git stash list --format=%H); do
    git update-ref "refs/heads/paddock/stash-$((count++))" "$stash"
  done

  count=$(git rev-list --count --all --stdin <<<"$known")
  ((count > 0)) || return 0
  git bundle create --quiet "$saved.bundle" --all --stdin <<<"$known"
  # A bundle holds only the pointers to these.
  lfs=$(git rev-parse --git-path lfs)
  [[ ! -d $lfs/objects ]] || tar -cf "$saved-lfs.tar" -C "$lfs" objects
}
