set -eu
# Text, so that it can also run in each submodule.
# shellcheck disable=SC2016
restore='
  git reset --quiet --hard
  git clean --quiet -ffdx
  git repack -q -a -d -l
  git prune --expire=now
  find "$(git rev-parse --git-path objects)" -mindepth 1 ! -type d \
    ! -path "*/objects/info/*" ! -regex ".*/objects/pack/pack-[0-9a-f]*\.[a-z]*" -delete
'
(eval "$restore")
git submodule --quiet update --recursive --force --no-fetch
git submodule --quiet foreach --recursive "set -e; $restore"
