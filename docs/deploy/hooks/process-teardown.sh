#!/bin/sh
# Stops the worker that process-spawn.sh started, and removes its directory with everything in it.
set -eu

machine=${PADDOCK_MACHINES:?set it to a directory for the workers}/${CURSOR_AGENT_WORKER_ID:?}
[ -d "$machine" ] || exit 0
pid=$(cat "$machine/pid" 2>/dev/null || true)
# The id may have gone to another process since.
is_running() { grep -qsF "$machine/work" "/proc/$pid/cmdline"; }
if is_running; then kill "$pid" || true; fi
while is_running; do sleep 0.1; done
chmod -R u+rwx "$machine"
rm -rf "$machine"
