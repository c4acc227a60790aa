# shellcheck shell=bash
# Stands in for a storage driver: each claim of the default class gets a folder that all nodes see.

create_storage_class() {
  create "$1" /apis/storage.k8s.io/v1/storageclasses '{
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "test.invalid/local"}'
}

volumes_for_claims() {
  jq --compact-output --unbuffered --arg folder "$STATE/volumes" '
    select(.type != "DELETED") | .object
    | select(.spec.volumeName == null and .spec.storageClassName == "standard")
    | {metadata: {name: "pvc-\(.metadata.uid)"},
       spec: {storageClassName: "standard", accessModes: .spec.accessModes,
         capacity: .spec.resources.requests, claimRef: (.metadata | {namespace, name, uid}),
         local: {path: "\($folder)/\(.metadata.uid)"},
         nodeAffinity: {required: {nodeSelectorTerms: [
           {matchExpressions: [{key: "kubernetes.io/os", operator: "Exists"}]}]}}}}'
}

provision_volumes() {
  local volume
  while true; do
    # A claim that is seen twice gets a harmless 409; one that met an outage is seen again.
    api "$1" '/api/v1/persistentvolumeclaims?watch=1' | volumes_for_claims | while read -r volume; do
      mkdir -p "$(jq -r .spec.local.path <<<"$volume")"
      create "$1" /api/v1/persistentvolumes "$volume"
    done || true
    sleep 1
  done
}
