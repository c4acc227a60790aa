# shellcheck shell=bash
# Packs folders as a container image, with nothing but tar.

# copy_libraries ROOT PROGRAM...: adds the shared libraries that the programs load. Conda programs
# look for their own in ../lib; the system's stay at their usual paths.
copy_libraries() {
  local library
  ldd "${@:2}" | grep -oP '/\S+(?= \(0x)' | sort -u | while read -r library; do
    if [[ $library == */bin/../lib/* ]]; then
      install -D "$library" "$1/usr/local/lib/${library##*/}"
    else
      install -D "$library" "$1$library"
    fi
  done
}

# add_blob LAYOUT MEDIA_TYPE <CONTENT: stores the content and prints the fields of its descriptor.
add_blob() {
  local digest
  cat >"$1/blob"
  digest=$(sha256sum <"$1/blob" | cut -c1-64)
  mv "$1/blob" "$1/blobs/sha256/$digest"
  printf '"mediaType":"application/vnd.oci.image.%s","size":%d,"digest":"sha256:%s"' \
    "$2" "$(stat -c %s "$1/blobs/sha256/$digest")" "$digest"
}

own_architecture() { uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'; }

digest_in() { echo "${1: -65:64}"; }

# pack_image ARCHIVE TAG CONFIG_JSON LAYER_FOLDER...
# The archive is an OCI layout and a `docker save` archive at once, so that every tool reads it.
# Files belong to root, apart from a layer's /home/user.
pack_image() {
  local archive=$1 tag=$2 settings=$3 layout folder blob config manifest architecture
  local layers=() digests=() paths=() reproducible=(--sort=name --mtime=@0 --numeric-owner)
  architecture=${ARCHITECTURE:-$(own_architecture)}
  layout=$(mktemp -d "$archive.XXXXXX")
  mkdir -p "$layout/blobs/sha256"
  for folder in "${@:4}"; do
    tar -C "$folder" "${reproducible[@]}" --owner=0 --group=0 --exclude=./home/user -cf "$layout/layer" .
    [[ ! -d $folder/home/user ]] ||
      tar -C "$folder" "${reproducible[@]}" --owner=1000 --group=1000 -rf "$layout/layer" ./home/user
    blob=$(add_blob "$layout" layer.v1.tar <"$layout/layer")
    layers+=("{$blob}")
    digests+=("\"sha256:$(digest_in "$blob")\"")
    paths+=("\"blobs/sha256/$(digest_in "$blob")\"")
  done

  local IFS=,
  config=$(add_blob "$layout" config.v1+json <<END
{"architecture":"$architecture","os":"linux","config":$settings,
 "rootfs":{"type":"layers","diff_ids":[${digests[*]}]}}
END
  )
  manifest=$(add_blob "$layout" manifest.v1+json <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":{$config},"layers":[${layers[*]}]}
END
  )
  cat >"$layout/index.json" <<END
{"schemaVersion":2,"manifests":[{$manifest,"annotations":{
 "io.containerd.image.name":"$tag","org.opencontainers.image.ref.name":"${tag##*:}"}}]}
END
  cat >"$layout/manifest.json" <<END
[{"Config":"blobs/sha256/$(digest_in "$config")","RepoTags":["$tag"],"Layers":[${paths[*]}]}]
END
  echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
  tar -C "$layout" "${reproducible[@]}" --owner=0 --group=0 -cf "$layout/image" \
    oci-layout index.json manifest.json blobs
  mv "$layout/image" "$archive"
  rm -r "$layout"
}

# join_images ARCHIVE TAG ARCHITECTURE=ARCHIVE...: one OCI layout, from which a node takes its own.
join_images() {
  local archive=$1 tag=$2 layout image index manifests=()
  layout=$(mktemp -d "$archive.XXXXXX")
  for image in "${@:3}"; do
    tar -C "$layout" -xf "${image#*=}"
    manifests+=("{$(grep -oP '"mediaType".*"digest":"[^"]+"' "$layout/index.json"),
      \"platform\":{\"os\":\"linux\",\"architecture\":\"${image%%=*}\"}}")
  done
  local IFS=,
  index=$(add_blob "$layout" index.v1+json <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[${manifests[*]}]}
END
  )
  cat >"$layout/index.json" <<END
{"schemaVersion":2,"manifests":[{$index,"annotations":{
 "io.containerd.image.name":"$tag","org.opencontainers.image.ref.name":"${tag##*:}"}}]}
END
  tar -C "$layout" --sort=name --mtime=@0 --numeric-owner --owner=0 --group=0 -cf "$archive" \
    oci-layout index.json blobs
  rm -r "$layout"
}
