set -eu -o pipefail
top=$PWD number=0
declare -A is_saved=()

# A remote that is only a path may go with the seat, so what it has does not count as pushed.
pushed() {
  local key url
  while read -r key url; do
    key=${key#remote.}
    [[ $url != *:* || $url == file:* ]] || git rev-parse --remotes="${key%.url}"
  done < <(git config --local --get-regexp '^remote\..*\.url$')
  cat "$(git rev-parse --git-path paddock-cloned)" 2>/dev/null || true
}

save_repository() {
  local known base
  keep_strays
  known=$(pushed)
  # Any other branch may be deleted or rewritten before someone needs the bundle.
  base=$(git rev-parse --quiet --verify refs/remotes/origin/HEAD) && [[ $known == *$base* ]] || base=$known
  bundle "$1" "$known" "$base"
  is_saved[$(git rev-parse --absolute-git-dir)]=1
}

# Git does not look into the place of a submodule that is not checked out.
save_unfilled_submodules() {
  local entry path
  while IFS= read -r -d '' entry; do
    path=./${entry#*$'\t'}
    [[ ! -d $path || -e $path/.git || -z $(ls -A "$path") ]] || tar -rf "$HOME/saved/$1-files.tar" "$path"
  done < <(git ls-files -z --stage | grep -z '^160000')
}

# Git only warns of what it cannot read.
find . -type d ! -perm -700 -exec chmod u+rwx {} ';' -o -type f ! -perm -400 -exec chmod u+r {} ';'
[[ -z $1 || -d .git ]] || { echo 'its .git is gone' >&2 && exit 1; }

mapfile -d '' checkouts < <(find . -name .git -prune -print0)
for dot_git in "${checkouts[@]}"; do
  cd "$top/${dot_git%/.git}"
  name=work
  if [[ $dot_git != ./.git ]]; then
    # Test data and caches often have a `.git` that is no repository.
    git rev-parse --git-dir &>/dev/null || continue
    name=$((++number))-${PWD##*/}
  fi
  keep_files uncommitted
  save_unfilled_submodules "$name"
  save_repository "$name"
done

# A submodule that was removed leaves its repository behind.
cd "$top"
mapfile -d '' heads < <(find .git/modules -name HEAD -print0 2>/dev/null)
for head in "${heads[@]}"; do
  repository=$top/${head%/HEAD}
  [[ ! -d $repository/objects || -n ${is_saved[$repository]:-} ]] || save_repository "$((++number))-${repository##*/}"
done
