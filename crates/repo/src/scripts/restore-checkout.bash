set -eu
export UNTOUCHED_UNTIL=$1
# Text, so that it can also run in each submodule.
# shellcheck disable=SC2016
export RESTORE='
  set -eu -o pipefail
  git reset --quiet --hard
  git ls-files -z --others --directory | while IFS= read -r -d "" entry; do
    if ! touched=$(find "./$entry" -newerct "@$UNTOUCHED_UNTIL" -print -quit) || [ -n "$touched" ]; then
      rm -rf "./$entry"
    fi
  done
  git repack -q -a -d -l
  git prune --expire=now
  find "$(git rev-parse --git-path objects)" -mindepth 1 ! -type d \
    ! -path "*/objects/info/*" ! -regex ".*/objects/pack/pack-[0-9a-f]*\.[a-z]*" -delete
'
bash -c "$RESTORE"
git submodule --quiet update --recursive --force --no-fetch
# shellcheck disable=SC2016
git submodule --quiet foreach --recursive 'bash -c "$RESTORE"'
