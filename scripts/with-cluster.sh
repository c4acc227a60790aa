#!/usr/bin/env bash
# Runs a command in a fresh local cluster, and takes the cluster down whatever happens.
#   with-cluster.sh [--suite FOLDER] CMD...
# The shape comes from the folder's cluster.env, or from CLUSTERS, NODES and IMAGES.
# After a failure the cluster's logs are in build/logs/, under the name of the STATE folder.
set -euo pipefail
source "$(dirname "$0")/common.sh"

cluster=$root/scripts/cluster.sh
command=("$@") suite=()
[[ ${1-} != --suite ]] || suite=("${2-}") command=("${@:3}")
((${#command[@]} > 0)) || die "usage: scripts/with-cluster.sh [--suite FOLDER] CMD..."
export STATE=${STATE:-$root/build/cluster/run-$$}

((EUID == 0)) || "$cluster" prepare "${suite[@]}"
become_root "$@"
[[ ! -e $STATE ]] || die "$STATE exists. Take that cluster down, or set STATE to a new folder."

keep_logs() {
  local logs=$root/build/logs/${STATE##*/}
  rm -rf "$logs"
  mkdir -p "$logs"
  cp -r "$STATE/log/." "$logs"
  (cd "$STATE" && find . -path './node*/log/pods/*' -type f -exec cp --parents -t "$logs" {} + \
    -o \( -name lib -o -name volumes \) -prune) || true
  chown -R "${SUDO_UID:-0}:${SUDO_GID:-0}" "$logs"
  say "The cluster's logs are in ${logs#"$root"/}"
}

clean_up() {
  local status=$?
  trap '' INT TERM HUP PIPE
  # A status above 128 is a signal: somebody asked for the stop.
  if ((status != 0 && status < 128)) && [[ -d $STATE/log ]]; then keep_logs || true; fi
  "$cluster" down
}

trap clean_up EXIT
# Bash runs these traps only once `up` has ended, so `down` never races with it.
trap 'exit 130' INT TERM HUP
"$cluster" up "${suite[@]}"
# In the foreground, so that the command has the terminal. Ctrl-C is its to handle, while TERM and
# HUP end this script, and with it the cluster, at once.
trap : INT
trap - TERM HUP
"$cluster" exec "${command[@]}"
