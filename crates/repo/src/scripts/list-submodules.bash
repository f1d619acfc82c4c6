set -eu
export GIT_LITERAL_PATHSPECS=1
git config --null --file .gitmodules --get-regexp '^submodule\..*\.path$' | while IFS=$'\n' read -r -d '' key path; do
  # A stale entry has no commit to check out.
  [[ $(git ls-files --stage -- "$path") == 160000* ]] || continue
  git submodule --quiet init -- "$path" >&2 || true
  printf '%s\0' "${key%.path}" "$path" "$(git config --local "${key%.path}.url")"
done
