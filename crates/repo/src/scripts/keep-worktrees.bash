set -eu -o pipefail
top=$PWD
for link in .git/worktrees/*/gitdir; do
  cd "$top"
  worktree=$(<"$link")
  # One inside the checkout stays as long as that does.
  if [[ $worktree != "$top"/* ]] && cd "${worktree%/.git}"; then
    keep_files worktree
    keep_strays
  fi
done
