#!/bin/sh
# Runs the real gh with a new token, unless it has been given one.
if [ -z "${GH_TOKEN:-}${GITHUB_TOKEN:-}" ]; then
  login=$(printf 'near=%s\n' "$(git remote get-url origin 2>/dev/null)" | @HELPER@ gh get)
  GH_TOKEN=$(printf '%s\n' "$login" | sed -n 's/^password=//p')
  GH_HOST=${GH_HOST:-$(printf '%s\n' "$login" | sed -n 's/^host=//p')}
  GH_ENTERPRISE_TOKEN=$GH_TOKEN
  export GH_TOKEN GH_HOST GH_ENTERPRISE_TOKEN
fi
exec @GH@ "$@"
