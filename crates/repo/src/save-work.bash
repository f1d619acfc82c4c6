set -eu
export GIT_AUTHOR_NAME=Paddock GIT_AUTHOR_EMAIL=paddock@localhost
export GIT_COMMITTER_NAME=Paddock GIT_COMMITTER_EMAIL=paddock@localhost
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }

# Uncommitted changes become one commit, through an index of their own.
export GIT_INDEX_FILE="$BUNDLE.index"
parent=()
if head=$(git rev-parse --quiet --verify HEAD); then
  git read-tree "$head" </dev/null
  parent=(-p "$head")
fi
git add --all </dev/null
git update-ref refs/heads/paddock/uncommitted "$(git commit-tree "${parent[@]}" -m 'Uncommitted changes' "$(git write-tree)")"

# Only the newest stash has a ref.
count=0
for stash in $(git stash list --format=%H); do
  git update-ref "refs/heads/paddock/stash-$((count++))" "$stash"
done

git cat-file --batch-check='^%(objectname)' | { grep '^\^' || true; } | git bundle create --quiet "$BUNDLE" --all --stdin
