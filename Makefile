# docs/development.md describes every target.
export PATH := $(CURDIR)/.tools/bun/node_modules/.bin:$(CURDIR)/node_modules/.bin:$(PATH)
MAKEFLAGS += --no-print-directory

# The other scripts are libraries, which are checked as part of those that source them.
SHELL_PROGRAMS = $(shell find scripts .ci bench -type f -perm -u+x)
WITH_CLUSTER := CLUSTERS=main NODES=main IMAGES="all released" scripts/with-cluster.sh

.PHONY: build image check format generate package demo bench bench-gate soak chaos
.PHONY: test test-unit test-cluster test-slow test-packages test-platforms test-alerts test-networks
.PHONY: test-snapshots test-frameworks test-valkey test-hostile test-login test-console test-upgrade
.PHONY: test-image-volumes
.PHONY: toolchain demo-tools test-tools bench-tools

build:
	@scripts/build.sh

image:
	@scripts/image.sh

check:
	@scripts/toolchain.sh bun shellcheck
	biome ci --error-on-warnings .
	tsc
	tsc --project src/console/web
	bun scripts/generate.ts --check
	shellcheck --check-sourced $(SHELL_PROGRAMS)
	shellcheck --external-sources src/valkey/pod/*.sh

format:
	@scripts/toolchain.sh bun
	biome check --write .

generate:
	@scripts/toolchain.sh bun
	bun scripts/generate.ts

package:
	@scripts/package.sh

test-packages: test-tools build
	@scripts/test-packages.sh

test-platforms: package
	@scripts/toolchain.sh qemu
	bun test --timeout 200000 ./test/platforms/

test-slow: test-tools build
	@scripts/toolchain.sh interpreter frameworks clients chromium ssh
	@SEED=1602 STEPS=6 scripts/test.sh slow

test-upgrade: test-tools build
	@scripts/with-cluster.sh --suite test/upgrade bun test --timeout 400000 ./test/upgrade/

test-snapshots: test-tools build
	@scripts/with-cluster.sh --suite test/snapshots bun test --timeout 300000 ./test/snapshots/

test-valkey: test-tools build
	@scripts/toolchain.sh clients
	@scripts/with-cluster.sh --suite test/valkey bun test --timeout 300000 ./test/valkey/

chaos: test-tools build
	@scripts/with-cluster.sh --suite test/chaos bun test ./test/chaos/

test-frameworks: test-tools build
	@scripts/toolchain.sh interpreter frameworks
	@scripts/with-cluster.sh --suite test/frameworks bun test --timeout 300000 ./test/frameworks/

test-hostile: test-tools build
	@scripts/with-cluster.sh --suite test/hostile bun test --timeout 400000 ./test/hostile/

test-networks: test-tools build
	@scripts/with-cluster.sh --suite test/egress bun test --timeout 300000 ./test/egress/
	NETWORK_POLICIES=enforced $(MAKE) test-hostile
	IP_FAMILY=IPv6 $(MAKE) test-hostile

test-image-volumes: test-tools build
	@scripts/with-cluster.sh --suite test/image-volumes bun test --timeout 300000 ./test/image-volumes/

test-alerts:
	@scripts/toolchain.sh bun promtool
	@PATH="$(CURDIR)/.tools/promtool:$$PATH" bun test --timeout 120000 ./test/alerts/

test-login: test-tools build
	@scripts/toolchain.sh chromium ssh
	@scripts/with-cluster.sh --suite test/login bun test --timeout 300000 ./test/login/

test-console: test-tools build
	@scripts/toolchain.sh chromium
	@scripts/with-cluster.sh --suite test/console bun test --timeout 300000 ./test/console/

test: test-tools build
	@scripts/test.sh all

test-unit: build
	@scripts/toolchain.sh conda redis compose python
	@scripts/test.sh unit

test-cluster: test-tools build
	@scripts/test.sh cluster

demo: demo-tools build
	@CLUSTERS=main NODES=main IMAGES="busybox davit" scripts/with-cluster.sh bun scripts/demo.ts

bench: bench-tools build
	@scripts/toolchain.sh interpreter chromium
	@scripts/cluster/images.sh python >/dev/null
	@IMAGE_VOLUMES=true $(WITH_CLUSTER) bun bench/run.ts

bench-gate: bench-tools build
	@$(WITH_CLUSTER) bun bench/run.ts --gate

soak: test-tools build
	@$(WITH_CLUSTER) bun bench/soak.ts

toolchain:
	@scripts/toolchain.sh

demo-tools:
	@scripts/toolchain.sh bun cluster nghttp2 python

test-tools:
	@scripts/toolchain.sh bun cluster nghttp2 redis minio compose python

bench-tools:
	@scripts/toolchain.sh bun cluster nghttp2 python go h2load nginx zstd
	@bench/peers/build.sh
	@scripts/build-release.sh
