#!/bin/sh
# Removes the Pod, the Secret and any volume that spawn.sh made.
set -eu

name=paddock-$(printf %s "$CURSOR_AGENT_WORKER_ID" | sha256sum | cut -c1-20)
kubectl delete pod "$name" --ignore-not-found
kubectl delete secret "$name" --ignore-not-found --wait=false
if [ -e "$(dirname "$0")/volume.yaml" ]; then
  kubectl delete persistentvolumeclaim "$name" --ignore-not-found --wait=false
fi
