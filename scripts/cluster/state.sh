# shellcheck shell=bash
# A cluster's shape, its addresses and its folder.
#
# The hub, a network namespace with no way out, holds etcd, the control planes and DNS.
# Cluster I (from 0) answers on 10.200.0.(1+I) and has its Services in 10.(96+I).0.0/16.
# Node N (from 1) is 10.200.0.(10+N) and has its Pods in 10.244.N.0/24.
# With IPv6 those are fd00:200::(1+I), fd00:(96+I)::/112, fd00:200::(10+N) and fd00:244:N::/64.

STATE=$(realpath -m "${STATE:-$root/build/cluster/default}")
export STATE
self=$root/scripts/cluster.sh
cert=$STATE/tls.crt key=$STATE/tls.key

# choose_shape [SUITE_FOLDER]: the folder's cluster.env, then the environment, then the defaults.
choose_shape() {
  local name
  [[ -z $1 || -d $1 ]] || die "$1 is not a folder"
  # shellcheck source=/dev/null
  [[ ! -f $1/cluster.env ]] || source "$1/cluster.env"
  read -ra clusters <<<"${CLUSTERS:-main}"
  read -ra nodes <<<"${NODES-${clusters[0]}}"
  read -ra images <<<"pause ${IMAGES-busybox}"
  family=${IP_FAMILY:-IPv4} policies=${NETWORK_POLICIES:-ignored} image_volumes=${IMAGE_VOLUMES:-false}
  [[ $image_volumes == true || $image_volumes == false ]] ||
    die "IMAGE_VOLUMES takes true or false, not '$image_volumes'"
  [[ $family == IPv[46] ]] || die "IP_FAMILY takes IPv4 or IPv6, not '$family'"
  [[ $policies == ignored || $policies == enforced ]] ||
    die "NETWORK_POLICIES takes ignored or enforced, not '$policies'"
  ((${#clusters[@]} <= 9 && ${#nodes[@]} <= 9)) || die "at most 9 clusters and 9 nodes fit"
  for name in "${clusters[@]}"; do
    [[ $name =~ ^[a-z][a-z0-9-]*$ ]] || die "CLUSTERS takes lower-case names, not '$name'"
  done
  for name in "${nodes[@]}"; do
    [[ " ${clusters[*]} " == *" $name "* ]] ||
      die "NODES takes one cluster name per node, and '$name' is not among: ${clusters[*]}"
  done
}

save_shape() { printf '%s\n' "${clusters[*]}" "${nodes[*]}" "$family $policies $image_volumes" >"$STATE/shape"; }

load_shape() {
  [[ -f $STATE/shape ]] || die "no cluster is up in $STATE. Start one with: scripts/cluster.sh up"
  { read -ra clusters && read -ra nodes && { read -r family policies image_volumes || true; }; } <"$STATE/shape"
}

cluster_index() {
  local i
  for i in "${!clusters[@]}"; do
    [[ ${clusters[i]} != "$1" ]] || { echo "$i" && return; }
  done
  die "there is no cluster '$1', only: ${clusters[*]}"
}

# by_family IPV4_TEXT IPV6_TEXT
by_family() { if [[ $family == IPv6 ]]; then echo "$2"; else echo "$1"; fi; }

lan_address() { by_family "10.200.0.$1" "fd00:200::$1"; }
cluster_address() { lan_address $(($(cluster_index "$1") + 1)); }
node_address() { lan_address $((10 + $1)); }
cluster_url() { by_family "https://$(cluster_address "$1"):6443" "https://[$(cluster_address "$1")]:6443"; }
service_prefix() { by_family "10.$(($(cluster_index "$1") + 96)).0." "fd00:$(($(cluster_index "$1") + 96))::"; }
service_range() { echo "$(service_prefix "$1")$(by_family 0/16 /112)"; }
pod_range() { by_family "10.244.$1.0/24" "fd00:244:$1::/64"; }

# join_lan ADDRESS DEVICE, and forward. Both belong to the caller's network namespace.
join_lan() {
  if [[ $family == IPv6 ]]; then
    ip address add "$1/64" dev "$2" nodad
    echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
    echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
  else
    ip address add "$1/24" dev "$2"
    echo 1 >/proc/sys/net/ipv4/ip_forward
  fi
}

check_node() {
  [[ $1 =~ ^[1-9]$ && -n ${nodes[$1 - 1]-} ]] || die "there is no node '$1': this cluster has ${#nodes[@]}"
}

# One self-signed certificate is CA, server certificate, administrator and service-account key.
write_credentials() {
  local cluster names=DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local
  for cluster in "${clusters[@]}"; do
    names+=",IP:$(cluster_address "$cluster"),IP:$(service_prefix "$cluster")1"
    cat >"$STATE/$cluster.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{ name: test, context: { cluster: test, user: admin } }]
clusters:
  - name: test
    cluster: { server: "$(cluster_url "$cluster")", certificate-authority: "$cert" }
users: [{ name: admin, user: { client-certificate: "$cert", client-key: "$key" } }]
END
  done
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /O=system:masters/CN=admin \
    -addext "subjectAltName=$names" -keyout "$key" -out "$cert" 2>"$STATE/log/openssl.log"
}

# api CLUSTER PATH [CURL_ARG...]: a request to the API server. Works only on the cluster's network.
api() {
  curl -fsSNg --noproxy '*' --cacert "$cert" --cert "$cert" --key "$key" \
    "$(cluster_url "$1")$2" "${@:3}"
}

# create CLUSTER PATH JSON
create() { api "$1" "$2" -H 'Content-Type: application/json' --data "$3" -o /dev/null; }

await() {
  local deadline=$((SECONDS + 180))
  until ("$@") &>/dev/null; do
    ((SECONDS < deadline)) || die "timed out on: $* (see $STATE/log)"
    sleep 0.2
  done
}
