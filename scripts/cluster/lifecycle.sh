# shellcheck shell=bash
# Bringing the whole thing up, running commands in it, and taking it down.

prepare() {
  "$root/scripts/toolchain.sh" cluster
  [[ $policies != enforced ]] || "$root/scripts/toolchain.sh" kube-router
  [[ $image_volumes != true ]] || "$root/scripts/toolchain.sh" containerd
  archives=
  ((${#nodes[@]} == 0)) || archives=$("$root/scripts/cluster/images.sh" "${images[@]}")
}

check_state_folder() {
  [[ ! -e $STATE ]] || die "$STATE exists. Run 'scripts/cluster.sh down' first, or set STATE to a new folder."
  case $STATE in
    /run/* | /var/lib/* | /var/log/*) die "nodes mount over /run, /var/lib and /var/log: set STATE elsewhere" ;;
  esac
  mkdir -p "${STATE%/*}"
  [[ $(stat -f -c %T "${STATE%/*}") != overlayfs ]] || ((${#nodes[@]} == 0)) ||
    die "containerd cannot keep images on overlayfs: set STATE to a folder on another file system"
}

up() {
  local cluster n
  check_state_folder
  say "Starting the local cluster (clusters: ${clusters[*]}; nodes: ${#nodes[@]})"
  mkdir -m 700 "$STATE"
  mkdir "$STATE"/{log,volumes,registries}
  create_cgroups
  save_shape
  write_credentials
  start_sealed_unit hub run-hub
  await test -e "$STATE/hub.ready"
  for cluster in "${clusters[@]}"; do launch_apiserver "$cluster"; done
  for n in $(seq "${#nodes[@]}"); do
    mkdir -p "$STATE/node$n/pending"
    xargs -d '\n' ln -s -t "$STATE/node$n/pending" <<<"$archives"
    start_node "$n"
  done
  in_hub "$self" await-ready
  say "The local cluster is up after $SECONDS s"
}

# A Ready node keeps its not-ready taint for a moment, and takes no Pod until that is gone.
is_schedulable() {
  api "${nodes[$1 - 1]}" "/api/v1/nodes/node$1" | jq --exit-status \
    '.spec.taints == null and any(.status.conditions[]; .type == "Ready" and .status == "True")'
}

await_ready() {
  local cluster n
  for cluster in "${clusters[@]}"; do
    await api "$cluster" /api/v1/namespaces/default/serviceaccounts/default
    create_storage_class "$cluster"
  done
  for n in $(seq "${#nodes[@]}"); do await is_schedulable "$n"; done
}

# Only the network changes: files, processes and the working directory are the caller's.
run_command() {
  local hub
  hub=$(pid_of hub)
  # One hierarchy is enough for `down` to find whatever the command leaves behind.
  join_unit commands < <(head -1 "$STATE/cgroups")
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  export KUBECONFIG=$STATE/${clusters[0]}.kubeconfig KUBECACHEDIR=$STATE/cache NETWORK_POLICIES=$policies
  # A shell starts background jobs with these signals ignored, which every child would inherit.
  exec nsenter --target "$hub" --net env --default-signal=INT,QUIT "$@"
}

down() {
  [[ -f $STATE/cgroups ]] || die "$STATE does not hold a cluster, so it is left alone"
  # Under `exec`, this process is among those about to be killed.
  if grep -q "/$cgroup_name/" /proc/self/cgroup; then
    echo $$ >"$(dirname "$(head -1 "$STATE/cgroups")")/cgroup.procs"
  fi
  await kill_unit
  rm -rf --one-file-system "$STATE"
}
