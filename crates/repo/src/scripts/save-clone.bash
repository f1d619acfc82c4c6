set -eu -o pipefail
# Git only warns of what it cannot read.
find . -type d ! -perm -700 -exec chmod u+rwx {} ';' -o -type f ! -perm -400 -exec chmod u+r {} ';'
[[ -z $1 || -d .git ]] || { echo 'its .git is gone' >&2 && exit 1; }

mapfile -d '' checkouts < <(find . -name .git -prune -print0)
top=$PWD number=0
for dot_git in "${checkouts[@]}"; do
  cd "$top/${dot_git%/.git}"
  name=work
  if [[ $dot_git != ./.git ]]; then
    # Test data and caches often have a `.git` that is no repository.
    git rev-parse --git-dir &>/dev/null || continue
    name=$((++number))-${PWD##*/}
  fi
  known=$(git rev-parse --remotes && { cat "$(git rev-parse --git-path paddock-cloned)" 2>/dev/null || true; })
  (save_work "$name" <<<"$known")
done
