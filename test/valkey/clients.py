"""Writes and reads with stock redis-py and valkey-py, which check every certificate's names.

Standard input has a connection Secret, and the IP of each host name: there is no DNS out here.
"""

import json
import socket
import sys

import redis
import valkey

given = json.load(sys.stdin)
secret = given["secret"]
resolve = socket.getaddrinfo
socket.getaddrinfo = lambda host, *rest: resolve(given["hosts"].get(host, host), *rest)
tls = {"ssl": True, "ssl_ca_data": secret["ca.crt"], "ssl_check_hostname": True}
login = {"password": secret["password"], **tls}


def connect(library, cluster):
    if "sentinels" not in secret:
        return cluster(host=secret["host"], port=int(secret["port"]), **login)
    addresses = [address.split(":") for address in secret["sentinels"].split(",")]
    sentinel = library.Sentinel(
        [(host, int(port)) for host, port in addresses],
        sentinel_kwargs={"password": secret["sentinel-password"], **tls},
    )
    return sentinel.master_for(secret["sentinel-master"], **login)


for library, cluster in [(redis, redis.RedisCluster), (valkey, valkey.ValkeyCluster)]:
    client = connect(library, cluster)
    for key in "abcd":
        client.set(key, key)
    print(library.__name__, b"".join(client.get(key) for key in "abcd").decode())
