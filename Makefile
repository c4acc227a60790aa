export PATH := $(CURDIR)/.tools/bun/node_modules/.bin:$(CURDIR)/node_modules/.bin:$(PATH)

.PHONY: build check format test-unit

build:
	bun scripts/build.ts

check:
	biome ci --error-on-warnings .
	tsc

format:
	biome check --write .

test-unit:
	bun test test/unit
