#!/usr/bin/env bash
# Builds the release that upgrades and the benchmark gate start from, out of this repository's
# history, with the tools that it pinned. It leaves the files of its image in build/released/root.
set -euo pipefail
source "$(dirname "$0")/common.sh"

# The first commit of format version 1: see docs/architecture.md.
commit=546e70b
folder=$root/build/released

is_current "$folder/.commit" "$commit" && exit
git -C "$root" cat-file -e "$commit^{commit}" 2>/dev/null ||
  die "the upgrade suite and the benchmarks build commit $commit, which this checkout lacks." \
    "In a shallow clone, run: git fetch --unshallow"
say "Building the release $commit"
rm -rf "$folder"
mkdir -p "$folder/source"
git -C "$root" archive "$commit" | tar -C "$folder/source" -x
NGHTTP2_PREFIX=$TOOLS "$folder/source/scripts/image.sh" --root "$folder/root" >&2
rm -rf "$folder/source"
echo "$commit" >"$folder/.commit"
