#!/usr/bin/env bash
# Real Kubernetes, sealed in namespaces of its own. See docs/development.md.
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$root/scripts/cluster/state.sh"
source "$root/scripts/cluster/units.sh"
source "$root/scripts/cluster/hub.sh"
source "$root/scripts/cluster/volumes.sh"
source "$root/scripts/cluster/node.sh"
source "$root/scripts/cluster/lifecycle.sh"

usage() {
  cat <<'END'
usage: scripts/cluster.sh COMMAND

  up [SUITE_FOLDER]            start, in the shape of the folder's cluster.env
  down                         stop everything and delete the state
  exec CMD...                  run a command on the cluster's network, with KUBECONFIG set
  load IMAGE.tar               import an image on every node
  node-exec N CMD...           run a command in node N's namespaces
  stop-node N, start-node N    cut and restore node N's power
  stop-apiserver [CLUSTER]     also start-apiserver and restart-apiserver
  prepare [SUITE_FOLDER]       only install the tools and pack the images, which needs no root

  STATE      this cluster's folder; use another to run a second one (build/cluster/default)
  CLUSTERS   cluster names; exec points KUBECONFIG at the first (main)
  NODES      one word per node: the cluster it joins; empty for none (the first cluster)
  IMAGES     any of busybox, valkey, redis, bash, python, davit, or all (busybox)
  IP_FAMILY  IPv4 or IPv6 (IPv4)
  NETWORK_POLICIES  ignored or enforced (ignored)
  IMAGE_VOLUMES     true or false (false)
END
}

# expect MIN [MAX]: checks how many arguments the command got.
expect() {
  ((${#arguments[@]} >= $1 && ${#arguments[@]} <= ${2-${#arguments[@]}})) && return
  usage >&2
  exit 2
}

command=${1-} arguments=("${@:2}")
case $command in
  prepare | up)
    expect 0 1
    choose_shape "${2-}"
    prepare
    [[ $command == up ]] || exit 0
    ;;
  down)
    expect 0 0
    [[ -e $STATE ]] || exit 0
    ;;
  exec) expect 1 ;;
  node-exec) expect 2 ;;
  load | stop-node | start-node) expect 1 1 ;;
  stop-apiserver | start-apiserver | restart-apiserver) expect 0 1 ;;
  run-hub | run-node) (($$ == 1)) || die "$command is internal" ;;
  await-ready) ;;
  help | -h | --help)
    usage
    exit
    ;;
  *)
    usage >&2
    exit 2
    ;;
esac

become_root "$@"
[[ $command == up || $command == down ]] || load_shape
[[ $command != exec ]] || command=run-command
"${command//-/_}" "${arguments[@]}"
