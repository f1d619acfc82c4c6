#!/bin/sh
# Starts a worker as a Pod, from the manifests pod.yaml and, for hibernation, volume.yaml beside this script.
set -eu

here=$(dirname "$0")
# A digest is a valid name whatever the id is, and it is all that is ever written into a manifest.
name=paddock-$(printf %s "$CURSOR_AGENT_WORKER_ID" | sha256sum | cut -c1-20)
create() { sed "s/@NAME@/$name/g" "$here/$1" | kubectl create --filename -; }

if [ -n "${CURSOR_WAKE:-}" ]; then
  # Without its volume there is nothing to wake, and the request goes to a new worker.
  kubectl get persistentvolumeclaim "$name" >/dev/null
  kubectl delete pod "$name" --ignore-not-found
  kubectl delete secret "$name" --ignore-not-found --wait=false
elif [ -e "$here/volume.yaml" ]; then
  create volume.yaml
fi
env | grep -e '^CURSOR_' -e '^TRACEPARENT=' | kubectl create secret generic "$name" --from-env-file /dev/stdin
create pod.yaml
