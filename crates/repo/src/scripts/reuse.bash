set -eu -o pipefail
mirror=$1 commit=$2 branch=$3
refuse() { echo "$1" && exit; }

[[ -z $(git for-each-ref refs/replace) ]] || refuse 'it has replaced objects'
[[ -z $(git for-each-ref refs/stash) ]] || refuse 'it has stashed changes'
git diff --quiet --cached HEAD || refuse 'it has modified files'
# An index can be told to overlook a file, so they are compared with a new one.
GIT_INDEX_FILE=$HOME/index git read-tree HEAD
GIT_INDEX_FILE=$HOME/index git update-index --refresh >/dev/null || refuse 'it has modified files'

guidance=(':(glob,exclude)**/node_modules/**')
for name in AGENTS.md CLAUDE.md .cursorrules .cursorignore .mcp.json {.agents,.claude,.codex,.cursor}{,'/**'}; do
  guidance+=(":(glob,icase)**/$name")
done
untracked=$(git ls-files --others -- "${guidance[@]}")
[[ -z $untracked ]] || refuse "it has untracked rules, skills or settings, such as ${untracked%%$'\n'*}"

# Pruning would make a branch that was merged and deleted look unpushed, so it is a last resort.
fetch() { git -c protocol.file.allow=always -c gc.auto=0 -c maintenance.auto=false fetch --quiet --no-tags "$@"; }
wanted=("$mirror" '+refs/heads/*:refs/remotes/origin/*' "$commit")
fetch -- "${wanted[@]}" 2>/dev/null || fetch --prune -- "${wanted[@]}"

unpushed=$(git --git-dir="$mirror" for-each-ref --format='^%(objectname)' refs/tags refs/paddock |
  git rev-list --count --ignore-missing --stdin --exclude='refs/remotes/*' --all --not --remotes=origin)
((unpushed == 0)) || refuse 'it has unpushed commits'
! git cat-file -e "$commit:.gitmodules" 2>/dev/null || refuse 'it would have submodules'
if git show-ref --quiet --verify "refs/heads/$branch" && ! git merge-base --is-ancestor "refs/heads/$branch" "$commit"; then
  refuse "its $branch cannot be fast-forwarded"
fi

# A tag of the checkout's own stays as it is.
fetch -- "$mirror" 'refs/tags/*:refs/tags/*' || true
cp "$HOME/index" .git/index.lock
mv .git/index.lock .git/index
if [[ -z $branch ]]; then
  git checkout --quiet --no-overwrite-ignore --detach "$commit"
else
  git checkout --quiet --no-overwrite-ignore -B "$branch" "$commit"
  git config "branch.$branch.remote" origin
  git config "branch.$branch.merge" "refs/heads/$branch"
fi
