# shellcheck shell=bash
# Sourced by every script: where things are, and how to talk to the user.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
program=$(realpath "$0")
tools=$(realpath -m "$root/.tools")
export TOOLS=${TOOLS:-$tools/conda}

tool_path=$tools/bun/node_modules/.bin:$root/node_modules/.bin:$tools/etcd:$TOOLS/bin:$tools/python/bin:$tools/go/bin
[[ $PATH == "$tool_path":* ]] || export PATH=$tool_path:$PATH:/usr/sbin:/sbin

say() { echo "==> $*" >&2; }

die() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# is_current STAMP_FILE TEXT: whether the last finished run recorded the same inputs.
is_current() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# become_root ARG...: runs the calling script again as root, unless it already is.
become_root() {
  ((EUID != 0)) || return 0
  has sudo || die "the local cluster needs root, and sudo is missing. Run this as root."
  say "The local cluster needs root for its namespaces and cgroups: using sudo for this step"
  # Made now, so that these belong to the user and not to root.
  mkdir -p "$root"/build/{cluster,logs/davit}
  exec sudo --preserve-env --set-home env "PATH=$PATH" CLUSTER_PREPARED=1 "$program" "$@"
}
