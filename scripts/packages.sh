# shellcheck shell=bash
# The Debian packages that each component of toolchain.sh needs. It looks for programs and not for
# packages, so that a Node from NodeSource, say, is not given Debian's npm, which conflicts with it.

# lacking PROGRAM:PACKAGE...: prints the package of each program that is missing.
lacking() {
  local pair
  for pair; do has "${pair%:*}" || echo "${pair#*:}"; done
}

missing_packages() {
  case $1 in
    bun) lacking npm:npm ;;
    nghttp2)
      lacking g++:g++
      [[ -n ${NGHTTP2_PREFIX-} || -d $tools/nghttp2 || -f $tools/conda/lib/libnghttp2.a ]] ||
        conda_tool >/dev/null || g++ -E -x c++ - <<<'#include <nghttp2/nghttp2.h>' &>/dev/null ||
        echo libnghttp2-dev
      ;;
    cluster)
      lacking containerd:containerd ctr:containerd busybox:busybox-static ip:iproute2 nft:nftables \
        iptables:iptables curl:curl nsenter:util-linux
      # Images hold busybox without a C library.
      if has busybox && ldd "$(command -v busybox)" &>/dev/null; then echo busybox-static; fi
      ;;
    python | clients) python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv ;;
    kube-router) lacking ipset:ipset ;;
    cross) lacking aarch64-linux-gnu-g++:g++-aarch64-linux-gnu ;;
    interpreter) lacking git:git curl:curl sudo:sudo ;;
    h2load) lacking h2load:nghttp2-client ;;
    chromium) lacking chromium:chromium ;;
    ssh) lacking ssh:openssh-client dropbear:dropbear-bin ;;
    zstd) lacking zstd:zstd ;;
    nginx) lacking nginx:nginx-light haproxy:haproxy ;;
    shellcheck) lacking shellcheck:shellcheck ;;
  esac
}

# provide_packages COMPONENT...
provide_packages() {
  local component missing answer=n sudo=()
  mapfile -t missing < <(for component; do missing_packages "$component"; done | sort -u)
  ((${#missing[@]} > 0)) || return 0
  has apt-get || die "some programs are missing. Install what Debian calls: ${missing[*]}"
  if ((EUID != 0)); then
    sudo=(sudo)
    if [[ -t 0 ]] && has sudo; then
      read -rp "These packages are missing: ${missing[*]}. Install them with sudo apt-get? [Y/n] " answer
    fi
    [[ ${answer:-y} == [yY]* ]] ||
      die "some programs are missing. Install them with: sudo apt-get install ${missing[*]}"
  fi
  say "Installing ${missing[*]} with apt-get"
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-remove --no-install-recommends "${missing[@]}" >&2
}
