#!/usr/bin/env bash
# Writes dist/davit, unless nothing that goes into it has changed.
set -euo pipefail
source "$(dirname "$0")/common.sh"
cd "$root"

scripts/toolchain.sh bun nghttp2
if [[ -z ${NGHTTP2_PREFIX-} && ! -f $tools/conda/lib/libnghttp2.a && -d $tools/nghttp2 ]]; then
  export NGHTTP2_PREFIX=$tools/nghttp2
fi

# By content, not by time, so that a deleted file counts and a checkout that changes nothing does not.
inputs() {
  bun --version
  echo "${NGHTTP2_PREFIX-}"
  find . -type f \( -path './src/*' -o -path './native/*' -o -path './proto/*' \
    -o -path './scripts/build*' -o -path ./package.json -o -path ./bun.lock -o -path ./bunfig.toml \
    -o -path ./tsconfig.json \) -print0 \
    -o \( -path ./build -o -path ./node_modules -o -path './.*' \) -prune | sort -z | xargs -0 sha256sum
}

mkdir -p build
exec 9>build/davit.lock
flock 9
digest=$(inputs | sha256sum)
[[ -x dist/davit ]] && is_current build/davit.inputs "$digest" && exit
say "Building dist/davit"
rm -f build/davit.inputs
bun scripts/build.ts
echo "$digest" >build/davit.inputs
