#!/usr/bin/env bash
# Writes a release into dist/release/: the archives, the images, the chart and their checksums.
#   package.sh [--native]   with --native, only what runs on this machine
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$root/scripts/oci.sh"
cd "$root"

scripts/image.sh
version=$(dist/davit --version)
own=linux-$(own_architecture)
release=dist/release
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# pack ARCHIVE FOLDER: the same files give the same bytes.
pack() { tar -C "$work" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -cf - "$2" | gzip -n >"$release/$1"; }

# pack_binary PLATFORM BINARY
pack_binary() {
  local name=davit-$version-$1
  say "Packing $release/$name.tar.gz"
  mkdir "$work/$name"
  cp -r "$2" README.md docs examples deploy proto "$work/$name/"
  pack "$name.tar.gz" "$name"
}

pack_others() {
  local platform
  [[ $own == linux-amd64 ]] || die "the other platforms are built on amd64. Here, run: $0 --native"
  scripts/toolchain.sh cross
  for platform in linux-arm64 darwin-arm64 darwin-amd64; do
    bun scripts/build.ts "$platform"
    pack_binary "$platform" "build/$platform/davit"
  done
  scripts/image.sh --arm64
  cp build/linux-arm64/image.tar "$release/davit-$version-linux-arm64-image.tar"
  join_images "$release/davit-$version-image.tar" localhost/davit:dev \
    amd64=dist/davit-image.tar arm64=build/linux-arm64/image.tar
}

rm -rf "$release"
mkdir -p "$release"
pack_binary "$own" dist/davit
cp dist/davit-image.tar "$release/davit-$version-$own-image.tar"
cp -r deploy/chart "$work/davit"
pack "davit-$version.tgz" davit
[[ ${1-} == --native ]] || pack_others
(cd "$release" && sha256sum davit-* >SHA256SUMS)
