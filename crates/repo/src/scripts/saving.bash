set -eu -o pipefail
export GIT_AUTHOR_NAME=Paddock GIT_AUTHOR_EMAIL=paddock@localhost
export GIT_COMMITTER_NAME=Paddock GIT_COMMITTER_EMAIL=paddock@localhost
repository=.git
git() {
  command git --git-dir="$repository" --work-tree=. -c core.hooksPath=/dev/null -c core.fsmonitor=false \
    -c core.sparseCheckout=false "$@"
}
mkdir -p "$HOME/saved"

# Puts the commit $2 on a branch called paddock/$1, or on the next like it that is free.
keep() {
  local name=refs/heads/paddock/$1 number=1
  while git show-ref --quiet --verify "$name"; do name=refs/heads/paddock/$1-$((++number)); done
  git update-ref "$name" "$2"
}

# Makes the files that are not committed one commit, on the branch $1.
keep_files() {
  local index=$HOME/saving.index head parent=() before after
  rm -f "$index"
  if head=$(git rev-parse --quiet --verify HEAD); then
    GIT_INDEX_FILE=$index git read-tree "$head"
    parent=(-p "$head")
  fi
  before=$(GIT_INDEX_FILE=$index git write-tree)
  # An ignored file counts once it is staged.
  git ls-files -z --stage | { grep -zE $'^[0-7]+ [0-9a-f]+ 0\t' || true; } | GIT_INDEX_FILE=$index git update-index -z --index-info
  GIT_INDEX_FILE=$index git add --all
  after=$(GIT_INDEX_FILE=$index git write-tree)
  [[ $after != "$before" ]] || return 0
  after=$(git commit-tree "${parent[@]}" -m 'Uncommitted changes' "$after")
  keep "$1" "$after"
}

# Gives a branch to each commit that only a log or a file names.
keep_strays() {
  local commit file count=0
  for commit in $(git log --walk-reflogs --format=%H refs/stash -- 2>/dev/null); do
    keep "stash-$((count++))" "$commit"
  done
  for file in rebase-merge/autostash rebase-apply/autostash MERGE_AUTOSTASH; do
    file=$(git rev-parse --git-path "$file")
    [[ ! -f $file ]] || keep autostash "$(<"$file")"
  done
  for commit in $(git log --walk-reflogs --format=%gs HEAD -- 2>/dev/null |
    sed -nE 's/^checkout: moving from ([0-9a-f]{40,64}) to .*/\1/p' | sort -u) $(git rev-parse --quiet --verify HEAD); do
    [[ $(git rev-list --count "$commit" --not --glob='refs/*' 2>/dev/null) == [1-9]* ]] || continue
    keep detached "$commit"
  done
}

# Those of the objects on standard input that are there, each with a `^`.
excluding() { git cat-file --batch-check='^%(objectname)' | { grep '^\^' || true; }; }

# Bundles as $1 each ref with a commit that is not in the history of $2. The bundle leaves out the history of $3.
bundle() {
  local saved=$HOME/saved/$1 known commit peeled name refs=() lfs
  local -A is_new=()
  known=$(excluding <<<"$2")
  known=$(git rev-list --glob='refs/*' --stdin <<<"$known")
  for commit in $known; do is_new[$commit]=1; done
  while read -r name commit peeled; do
    [[ -z ${is_new[${peeled:-$commit}]:-} ]] || refs+=("$name")
  done < <(git for-each-ref --format='%(refname) %(objectname) %(*objectname)')
  ((${#refs[@]} > 0)) || return 0
  { printf '%s\n' "${refs[@]}" && excluding <<<"$3"; } | git bundle create --quiet "$saved.bundle" --stdin
  # A bundle holds only the pointers to these.
  lfs=$(git rev-parse --git-path lfs)
  [[ ! -d $lfs/objects ]] || tar -cf "$saved-lfs.tar" -C "$lfs" objects
}
