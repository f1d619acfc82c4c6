set -eu
section=$1 path=$2 url=$3 mirror=$4
export GIT_LITERAL_PATHSPECS=1
update() { GIT_LFS_SKIP_SMUDGE=1 git "$@" submodule --quiet update -- "$path"; }

if [[ -n $mirror ]]; then
  git config "$section.url" "file://$mirror"
  update -c protocol.file.allow=always 2>/dev/null || true
  git config "$section.url" "$url"
  [[ ! -e $path/.git ]] || git -C "$path" config remote.origin.url "$url"
fi
# The mirror may lack the pinned commit.
update
[[ -e $path/.git ]] || exit 0

cd "./$path"
git rev-parse --all HEAD >"$(git rev-parse --git-path paddock-cloned)"
if GIT_LITERAL_PATHSPECS=0 git grep --quiet -E '^[^#]*filter=lfs' -- ':(glob)**/.gitattributes'; then
  git lfs version &>/dev/null || { echo 'it uses Git LFS, and the worker has no git-lfs; its large files are pointers' >&2 && exit 1; }
  git lfs install --local --force >&2
  git lfs pull >&2
fi
