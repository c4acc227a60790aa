#!/usr/bin/env bash
# Packs dist/davit as dist/davit-image.tar, tagged localhost/davit:dev. Needs no Docker.
#   image.sh [--root FOLDER]   with --root, only lays the files out, for the Dockerfile
#   image.sh --arm64           packs build/linux-arm64/davit as build/linux-arm64/image.tar
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$root/scripts/oci.sh"
cd "$root"
umask 022

own_libraries() {
  local libc library programs=(dist/davit)
  # The add-on is inside the binary, where ldd cannot see what it loads.
  [[ ! -f build/davit.node ]] || programs+=(build/davit.node)
  copy_libraries "$1" "${programs[@]}"
  # glibc opens these by itself, to look up names.
  libc=$(ldd dist/davit | grep -oP '/\S+/libc\.so\.6')
  for library in "${libc%/*}"/lib{nss_dns.so.2,nss_files.so.2,resolv.so.2}; do
    [[ ! -f $library ]] || install -D "$library" "$1$library"
  done
}

# ldd cannot run another architecture's loader, so these are named. They are the cross compiler's.
arm64_libraries() {
  install -D -t "$1/lib" /usr/aarch64-linux-gnu/lib/{ld-linux-aarch64.so.1,libc.so.6,libm.so.6} \
    /usr/aarch64-linux-gnu/lib/lib{dl.so.2,pthread.so.0,nss_dns.so.2,nss_files.so.2,resolv.so.2}
}

# As an image volume, the root must look like what `davit agent install` writes.
link_agent() {
  local library
  ln "$(find "$1" -name 'ld-linux*' -print -quit)" "$1/lib/ld.so"
  while read -r library; do
    [[ -e $1/lib/${library##*/} ]] || ln "$library" "$1/lib/"
  done < <(find "$1" -name 'lib*.so*')
  ln -s usr/local/bin/davit "$1/davit"
}

# fill_system ROOT: everything but the binary, as a layer that seldom changes.
fill_system() {
  mkdir -p "$1"/{etc/ssl/certs,lib,tmp}
  chmod 1777 "$1/tmp"
  "${ARCHITECTURE:-own}_libraries" "$1"
  link_agent "$1"
  printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' >"$1/etc/nsswitch.conf"
  printf '%s\n' 'root:x:0:0::/:/sbin/nologin' 'davit:x:65532:65532::/tmp:/sbin/nologin' >"$1/etc/passwd"
  printf '%s\n' 'root:x:0:' 'davit:x:65532:' >"$1/etc/group"
  # Mozilla's list as Bun carries it: the build machine's own may hold private authorities.
  bun --print 'require("node:tls").rootCertificates.join("\n")' >"$1/etc/ssl/certs/ca-certificates.crt"
}

binary=dist/davit archive=dist/davit-image.tar ARCHITECTURE=
if [[ ${1-} == --arm64 ]]; then
  binary=build/linux-arm64/davit archive=build/linux-arm64/image.tar ARCHITECTURE=arm64
else
  scripts/build.sh
fi
if [[ ${1-} == --root ]]; then
  fill_system "${2:?--root takes a folder}"
  install -D dist/davit "$2/usr/local/bin/davit"
  exit
fi

[[ $archive -nt $binary && $archive -nt scripts/image.sh && $archive -nt scripts/oci.sh ]] && exit
say "Packing $archive"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fill_system "$work/system"
install -D "$binary" "$work/davit/usr/local/bin/davit"
pack_image "$archive" localhost/davit:dev \
  '{"Entrypoint":["/usr/local/bin/davit"],"User":"65532:65532","Env":["PATH=/usr/local/bin"]}' \
  "$work/system" "$work/davit"
