#!/usr/bin/env bash
# Packs dist/davit as dist/davit-image.tar, tagged localhost/davit:dev. Needs no Docker.
set -euo pipefail
source "$(dirname "$0")/common.sh"
source "$root/scripts/oci.sh"
cd "$root"
umask 022

scripts/build.sh
archive=dist/davit-image.tar
[[ $archive -nt dist/davit && $archive -nt scripts/image.sh && $archive -nt scripts/oci.sh ]] && exit
say "Packing $archive"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
system=$work/system
mkdir -p "$system"/{etc/ssl/certs,tmp}
chmod 1777 "$system/tmp"

# The add-on is inside the binary, where ldd cannot see what it loads.
programs=(dist/davit)
[[ ! -f build/davit.node ]] || programs+=(build/davit.node)
# glibc opens these by itself, to look up names.
libc=$(ldd dist/davit | grep -oP '/\S+/libc\.so\.6')
for library in "${libc%/*}"/lib{nss_dns.so.2,nss_files.so.2,resolv.so.2}; do
  [[ ! -f $library ]] || install -D "$library" "$system$library"
done
copy_libraries "$system" "${programs[@]}"

printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' >"$system/etc/nsswitch.conf"
printf '%s\n' 'root:x:0:0::/:/sbin/nologin' 'davit:x:65532:65532::/tmp:/sbin/nologin' >"$system/etc/passwd"
printf '%s\n' 'root:x:0:' 'davit:x:65532:' >"$system/etc/group"
# Mozilla's list as Bun carries it: the build machine's own may hold private authorities.
bun --print 'require("node:tls").rootCertificates.join("\n")' >"$system/etc/ssl/certs/ca-certificates.crt"
install -D dist/davit "$work/davit/usr/local/bin/davit"

pack_image "$archive" localhost/davit:dev \
  '{"Entrypoint":["/usr/local/bin/davit"],"User":"65532:65532","Env":["PATH=/usr/local/bin"]}' \
  "$system" "$work/davit"
