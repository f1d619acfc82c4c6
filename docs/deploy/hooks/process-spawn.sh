#!/bin/sh
# Starts a worker on this machine, in a directory of its own below PADDOCK_MACHINES.
set -eu

machine=${PADDOCK_MACHINES:?set it to a directory for the workers}/$CURSOR_AGENT_WORKER_ID
mkdir -p "$machine/work"
echo $$ >"$machine/pid"
exec worker --pool "$CURSOR_POOL" --worker-dir "$machine/work" start
