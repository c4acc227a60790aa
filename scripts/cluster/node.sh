# shellcheck shell=bash
# A node: containerd, the kubelet and kube-proxy, in namespaces of their own.

# Shows the node its own network devices, and its own cgroup as the root.
mount_sys() {
  local controller
  umount --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  if [[ $1 == v2 ]]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    return
  fi
  mount -t tmpfs cgroup /sys/fs/cgroup
  awk -F: '$2 != "" { print $2 }' /proc/self/cgroup | while read -r controller; do
    mkdir "/sys/fs/cgroup/${controller#name=}"
    mount -t cgroup -o "${controller/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controller#name=}"
  done
}

# The kubelet insists on six machine-wide settings. It finds them in plain files, and the
# machine's own stay read-only.
mask_sysctls() {
  local setting
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/${setting//\//.}"
    mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
  done
}

write_node_config() {
  local folder=$STATE/node$1
  cat >"$folder/cni/pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$(pod_range "$1")"}}]}
END
  cat >"$folder/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = { bin_dir = "$TOOLS/lib/cni", conf_dir = "$folder/cni" }
registry = { config_path = "$STATE/registries" }
END
  cat >"$folder/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { x509: { clientCAFile: "$cert" } }
clusterDNS: [$(cluster_address "${nodes[$1 - 1]}")]
clusterDomain: cluster.local
resolvConf: ""
nodeLeaseDurationSeconds: 16
failSwapOn: false
featureGates: { ImageVolume: $image_volumes }
protectKernelDefaults: true
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/flex
evictionHard: { memory.available: 100Mi }
imageGCHighThresholdPercent: 100 # nothing could pull an image again
END
}

# enforce_policies NODE_NAME CLUSTER: the rules go into the node's network namespace.
enforce_policies() {
  await api "$2" "/api/v1/nodes/$1"
  daemon "$1-policies" "$tools/kube-router/kube-router" --run-router=false --run-service-proxy=false \
    --enable-cni=false --health-port 0 --kubeconfig "$STATE/$2.kubeconfig" --hostname-override "$1" \
    --enable-ipv4="$(by_family true false)" --enable-ipv6="$(by_family false true)" \
    --service-cluster-ip-range "$(service_range "$2")"
}

run_node() {
  local name=node$1 cluster=${nodes[$1 - 1]} folder=$STATE/node$1 cgroups=v1 image
  if has_cgroup_v2; then cgroups=v2; fi
  hostname "$name"
  mount --bind "$folder/lib" /var/lib
  mount --bind "$folder/log" /var/log
  mount -t tmpfs run /run
  mount_sys "$cgroups"
  mask_sysctls
  mount --make-rshared / # with this node's Pods only: unshare has cut the tie to the machine

  await ip link set eth0 up
  ip link set lo up
  # CNI would turn forwarding on only with the first Pod, but Service traffic may pass before that.
  join_lan "$(node_address "$1")" eth0
  ip route add default via "$(lan_address 1)"

  # Only on the first node, so that a test can meet a runtime without them on another.
  [[ $image_volumes != true || $1 != 1 ]] || PATH=$tools/containerd:$PATH
  daemon "$name-containerd" containerd --config "$folder/containerd.toml"
  await test -S /run/containerd/containerd.sock
  for image in "$folder"/pending/*.tar; do
    [[ -e $image ]] || continue
    ctr --namespace k8s.io images import "$image"
    rm "$image"
  done
  await api "$cluster" /readyz
  daemon "$name-kubelet" kubelet --config "$folder/kubelet.yaml" \
    --kubeconfig "$STATE/$cluster.kubeconfig" --node-ip "$(node_address "$1")"
  daemon "$name-proxy" kube-proxy --kubeconfig "$STATE/$cluster.kubeconfig" \
    --proxy-mode "${PROXY_MODE:-nftables}" --cluster-cidr "$(by_family 10.244.0.0/16 fd00:244::/32)" \
    --bind-address "$(by_family 0.0.0.0 ::)" --conntrack-max-per-core 0 --oom-score-adj 0
  [[ $policies != enforced ]] || enforce_policies "$name" "$cluster"
  sleep inf
}

# In v2 the kubelet can divide the node's cgroup only once every process has moved to a leaf.
vacate_cgroup() {
  local pid
  mkdir -p "$1/system"
  while read -r pid; do echo "$pid" >"$1/system/cgroup.procs" || true; done <"$1/cgroup.procs"
  delegate_controllers "$1"
}

start_node() {
  check_node "$1"
  local address
  address=$(node_address "$1")
  if is_running "node$1"; then die "node$1 is already running"; fi
  mkdir -p "$STATE/node$1"/{lib,log,cni}
  write_node_config "$1"
  start_sealed_unit "node$1" run-node "$1"
  # The node starts nothing until its cable is in.
  if has_cgroup_v2; then await vacate_cgroup "$(<"$STATE/cgroups")/node$1"; fi
  in_hub ip link add "node$1" up master lan type veth \
    peer name eth0 address "02:00:00:00:01:0$1" netns "$(pid_of "node$1")"
  in_hub ip route replace "$(pod_range "$1")" via "$address"
  in_hub ip route append "$(service_range "${nodes[$1 - 1]}")" via "$address" metric "$1"
}

# A power cut: the cable goes first, so that no peer sees a connection close.
stop_node() {
  check_node "$1"
  pid_of "node$1" >/dev/null
  in_hub ip "$(by_family -4 -6)" route flush via "$(node_address "$1")"
  in_hub ip link delete "node$1"
  await kill_unit "node$1"
}

node_exec() {
  check_node "$1"
  local pid
  pid=$(pid_of "node$1")
  CONTAINERD_NAMESPACE=k8s.io nsenter --target "$pid" --net --mount --uts --ipc \
    --pid="/proc/$pid/ns/pid_for_children" env --chdir "$PWD" "${@:2}"
}

# A node that is off imports the image when it starts.
load() {
  local n
  [[ -f $1 ]] || die "$1 is not a file"
  for n in $(seq "${#nodes[@]}"); do
    if is_running "node$n"; then
      await node_exec "$n" ctr version
      node_exec "$n" ctr images import - <"$1"
    else
      cp "$1" "$STATE/node$n/pending/$(date +%s%N).tar"
    fi
  done
}
