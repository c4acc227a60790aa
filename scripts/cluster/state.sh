# shellcheck shell=bash
# A cluster's shape, its addresses and its folder.
#
# The hub, a network namespace with no way out, holds etcd, the control planes and DNS.
# Cluster I (from 0) answers on 10.200.0.(1+I) and has its Services in 10.(96+I).0.0/16.
# Node N (from 1) is 10.200.0.(10+N) and has its Pods in 10.244.N.0/24.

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
  ((${#clusters[@]} <= 9 && ${#nodes[@]} <= 9)) || die "at most 9 clusters and 9 nodes fit"
  for name in "${clusters[@]}"; do
    [[ $name =~ ^[a-z][a-z0-9-]*$ ]] || die "CLUSTERS takes lower-case names, not '$name'"
  done
  for name in "${nodes[@]}"; do
    [[ " ${clusters[*]} " == *" $name "* ]] ||
      die "NODES takes one cluster name per node, and '$name' is not among: ${clusters[*]}"
  done
}

save_shape() { printf '%s\n' "${clusters[*]}" "${nodes[*]}" >"$STATE/shape"; }

load_shape() {
  [[ -f $STATE/shape ]] || die "no cluster is up in $STATE. Start one with: scripts/cluster.sh up"
  { read -ra clusters && read -ra nodes; } <"$STATE/shape"
}

cluster_index() {
  local i
  for i in "${!clusters[@]}"; do
    [[ ${clusters[i]} != "$1" ]] || { echo "$i" && return; }
  done
  die "there is no cluster '$1', only: ${clusters[*]}"
}

cluster_address() { echo "10.200.0.$(($(cluster_index "$1") + 1))"; }
service_network() { echo "10.$(($(cluster_index "$1") + 96)).0"; }
node_address() { echo "10.200.0.$((10 + $1))"; }

check_node() {
  [[ $1 =~ ^[1-9]$ && -n ${nodes[$1 - 1]-} ]] || die "there is no node '$1': this cluster has ${#nodes[@]}"
}

# One self-signed certificate is CA, server certificate, administrator and service-account key.
write_credentials() {
  local cluster names=DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local
  for cluster in "${clusters[@]}"; do
    names+=",IP:$(cluster_address "$cluster"),IP:$(service_network "$cluster").1"
    cat >"$STATE/$cluster.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{ name: test, context: { cluster: test, user: admin } }]
clusters:
  - name: test
    cluster: { server: "https://$(cluster_address "$cluster"):6443", certificate-authority: "$cert" }
users: [{ name: admin, user: { client-certificate: "$cert", client-key: "$key" } }]
END
  done
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /O=system:masters/CN=admin \
    -addext "subjectAltName=$names" -keyout "$key" -out "$cert" 2>"$STATE/log/openssl.log"
}

# api CLUSTER PATH [CURL_ARG...]: a request to the API server. Works only on the cluster's network.
api() {
  curl -fsSN --noproxy '*' --cacert "$cert" --cert "$cert" --key "$key" \
    "https://$(cluster_address "$1"):6443$2" "${@:3}"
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
