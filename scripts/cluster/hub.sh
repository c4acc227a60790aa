# shellcheck shell=bash
# The hub: the network that joins the nodes, one etcd, and each cluster's control plane and DNS.

in_hub() {
  local pid
  pid=$(pid_of hub) && nsenter --target "$pid" --net "$@"
}

run_hub() {
  local cluster
  ip link set lo up
  ip link add lan type bridge
  for cluster in "${clusters[@]}"; do join_lan "$(cluster_address "$cluster")" lan; done
  ip link set lan address 02:00:00:00:00:01 up
  daemon etcd etcd --data-dir "$STATE/etcd" --unsafe-no-fsync \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  touch "$STATE/hub.ready"
  for cluster in "${clusters[@]}"; do run_controllers "$cluster" & done
  sleep inf # as PID 1, bash also collects orphans while it waits
}

run_controllers() {
  local common=(--kubeconfig "$STATE/$1.kubeconfig" --leader-elect=false --secure-port 0 --kube-api-qps 200)
  await api "$1" /readyz
  # Without the short sync period, binding a claim waits 15 s.
  daemon "$1-controllers" kube-controller-manager "${common[@]}" --kube-api-burst 300 \
    --root-ca-file "$cert" --service-account-private-key-file "$key" \
    --flex-volume-plugin-dir "$STATE/flex" --pvclaimbinder-sync-period 1s \
    --node-monitor-period 2s --node-monitor-grace-period 20s
  # The scheduler can miss that a Pod's claim was bound, and would try again only after 5 minutes.
  daemon "$1-scheduler" kube-scheduler "${common[@]}" --pod-max-in-unschedulable-pods-duration 1s
  cat >"$STATE/$1.Corefile" <<END
cluster.local {
  bind $(cluster_address "$1")
  kubernetes {
    kubeconfig $STATE/$1.kubeconfig test
  }
}
. {
  bind $(cluster_address "$1")
  template ANY ANY {
    rcode NXDOMAIN
  }
}
END
  daemon "$1-dns" coredns -conf "$STATE/$1.Corefile"
  daemon "$1-volumes" provision_volumes "$1"
}

launch_apiserver() {
  local address hub
  address=$(cluster_address "$1") hub=$(pid_of hub)
  start_unit "$1-apiserver" nsenter --target "$hub" --net kube-apiserver \
    --etcd-servers http://127.0.0.1:2379 --etcd-prefix "/$1" \
    --bind-address "$address" --advertise-address "$address" \
    --service-cluster-ip-range "$(service_range "$1")" \
    --tls-cert-file "$cert" --tls-private-key-file "$key" --client-ca-file "$cert" \
    --authorization-mode RBAC --allow-privileged --service-account-issuer "https://$1.invalid" \
    --service-account-key-file "$key" --service-account-signing-key-file "$key" \
    --kubelet-client-certificate "$cert" --kubelet-client-key "$key" \
    --kubelet-preferred-address-types InternalIP --feature-gates "ImageVolume=$image_volumes"
}

# kube CLUSTER ARG...
kube() { in_hub kubectl --kubeconfig "$STATE/$1.kubeconfig" --cache-dir "$STATE/cache" "${@:2}"; }

start_apiserver() {
  local cluster=${1-${clusters[0]}}
  cluster_index "$cluster" >/dev/null
  if is_running "$cluster-apiserver"; then die "the API server of $cluster is already running"; fi
  launch_apiserver "$cluster"
  await kube "$cluster" get --raw /readyz
}

stop_apiserver() {
  local cluster=${1-${clusters[0]}}
  cluster_index "$cluster" >/dev/null
  await kill_unit "$cluster-apiserver"
}

restart_apiserver() {
  stop_apiserver "$@"
  start_apiserver "$@"
}
