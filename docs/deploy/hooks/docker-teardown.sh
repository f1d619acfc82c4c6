#!/bin/sh
# Removes the container that docker-spawn.sh made, with its workspace. One that is not there is no error.
set -eu

exec docker rm --force --volumes "paddock-${CURSOR_AGENT_WORKER_ID:?}"
