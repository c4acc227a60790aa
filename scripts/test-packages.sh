#!/usr/bin/env bash
# Installs davit in each way that we ship it, outside the checkout, and runs the demo with each.
# The install from git takes what is committed.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

scripts/package.sh --native
(cd dist/release && sha256sum --check --quiet SHA256SUMS)
mkdir "$work/archive"
tar -C "$work/archive" --strip-components 1 -xzf dist/release/davit-*-linux-*.tar.gz

say "Installing from npm pack"
npm pack --silent --pack-destination "$work" >/dev/null
npm install --silent --prefix "$work/tarball" "$work"/davit-*.tgz

say "Installing from a git URL"
npm install --silent --prefix "$work/git" "git+file://$root"

# shellcheck disable=SC2016
CLUSTERS=main NODES=main IMAGES="busybox davit" scripts/with-cluster.sh bash -ec '
  for DAVIT_BINARY; do
    echo "==> The demo, with $DAVIT_BINARY"
    DAVIT_BINARY=$DAVIT_BINARY bun scripts/demo.ts </dev/null
  done' demo "$work/archive/davit" "$work"/{tarball,git}/node_modules/.bin/davit
