#!/usr/bin/env bash
# Builds the grpc-go peer. It downloads modules, so it runs before the cluster cuts off the network.
set -euo pipefail
cd "$(dirname "$0")/../.."

PATH=$PWD/.tools/go/bin:$PATH
CGO_ENABLED=0 go build -C bench/peers/grpc-go -buildvcs=false -o "$PWD/build/bench/grpc-go" .
