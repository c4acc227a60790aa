# shellcheck shell=sh disable=SC2034
# Shared by the scripts in a Valkey Pod. They use sh, cat, date, mv, rm and sleep, and nothing else.
files=/etc/davit
run=/run/davit
if command -v valkey-server >/dev/null; then family=valkey; else family=redis; fi
read -r REDISCLI_AUTH <$files/operator-password
export REDISCLI_AUTH
tls=
[ ! -e $files/tls.crt ] || tls="--tls --cacert $files/ca.crt --cert $files/tls.crt --key $files/tls.key"

ask() { $family-cli -s $run/server.sock --user davit-operator "$@"; }

ask_at() {
  host=$1 port=$2
  shift 2
  # shellcheck disable=SC2086
  $family-cli $tls -h "$host" -p "$port" --user davit-operator "$@"
}

# contains TEXT PART
contains() { case $1 in *"$2"*) ;; *) return 1 ;; esac }
