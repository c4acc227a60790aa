#!/usr/bin/env bash
# Writes a release into dist/release/: the archive, the image, the chart and their checksums.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

scripts/image.sh
version=$(dist/davit --version)
name=davit-$version-linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
release=dist/release
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# pack ARCHIVE FOLDER: the same files give the same bytes.
pack() { tar -C "$work" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -cf - "$2" | gzip -n >"$release/$1"; }

say "Packing $release/$name.tar.gz"
rm -rf "$release"
mkdir -p "$release" "$work/$name"
cp -r dist/davit README.md docs examples deploy proto "$work/$name/"
pack "$name.tar.gz" "$name"
cp -r deploy/chart "$work/davit"
pack "davit-$version.tgz" davit
cp dist/davit-image.tar "$release/$name-image.tar"
(cd "$release" && sha256sum davit-* >SHA256SUMS)
