#!/usr/bin/env bash
# Builds native/*.cc into build/davit.node, or with `fuzzer NAME` the sanitized build/NAME-fuzzer.
# Links nghttp2 statically from $NGHTTP2_PREFIX or .tools/conda, or else the system's shared one.
set -euo pipefail
cd "$(dirname "$0")/.."

cxx=${CXX:-g++}
command -v "$cxx" >/dev/null || { echo "$cxx is missing: apt-get install g++" >&2; exit 1; }

prefix=${NGHTTP2_PREFIX:-.tools/conda}
flags=(-std=c++20 -Wall -Wextra -Werror=return-type)
if [[ -f $prefix/lib/libnghttp2.a ]]; then
  flags+=(-isystem "$prefix/include")
  nghttp2=$prefix/lib/libnghttp2.a
else
  nghttp2=-lnghttp2
fi

header=$("$cxx" "${flags[@]}" -E -x c++ - <<<'#include <nghttp2/nghttp2.h>' 2>/dev/null) ||
  { echo "nghttp2 is missing: apt-get install libnghttp2-dev" >&2; exit 1; }
# Distributions added the limit to older releases, so the version does not tell.
[[ $header != *set_stream_reset_rate_limit* ]] || flags+=(-DHAVE_RESET_RATE_LIMIT)

if [[ ${1:-} == fuzzer ]]; then
  output=build/$2-fuzzer
  flags+=(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  sources=("native/fuzz/$2-fuzzer.cc" "native/$2.cc")
else
  output=${ADDON:-build/davit.node}
  flags+=(-O2 -s -shared -fPIC -fvisibility=hidden -DNAPI_VERSION=8 -DNAPI_CPP_EXCEPTIONS
    -isystem node_modules/node-addon-api -isystem node_modules/node-api-headers/include
    -static-libstdc++ -static-libgcc -Wl,--gc-sections,--exclude-libs,ALL)
  sources=(native/*.cc)
fi

stamp=$({ echo "${flags[*]} $nghttp2 $header"; cat "${sources[@]}" native/{,fuzz/}*.h; } | sha256sum)
[[ -f $output && $(cat "$output.stamp" 2>/dev/null) == "$stamp" ]] && exit 0

mkdir -p "${output%/*}"
# Renamed into place, so that a process that has the old file loaded keeps it.
"$cxx" "${flags[@]}" "${sources[@]}" "$nghttp2" -o "$output.$$"
mv "$output.$$" "$output"
echo "$stamp" >"$output.stamp"
