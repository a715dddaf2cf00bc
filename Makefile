PKGS    ?= ./...
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
TARGETS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
BUILD   := CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)"

# Installs the named programs where they are missing, then runs what follows "--" with them on PATH.
WITH    := bash .ci/with
SERVERS := postgres java mvn micromamba

.PHONY: help run test lint generate build dist bench chaos

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' Makefile

run: ## Start the campus on loopback, with no Docker and no Java; ARGS go to `campus up`
	@echo "Building postern and campus..."
	@go build -o bin/ ./cmd/postern ./cmd/campus
	@exec $(WITH) postgres -- bin/campus up $(ARGS)

test: ## Run the tests of PKGS against Postgres and Apache Kafka; ARGS go to `go test`
	$(WITH) $(SERVERS) python3 npm curl ps pgbouncer chromium -- \
		go run ./internal/rig/servers -- go test -count=1 -timeout=40m $(ARGS) $(PKGS)

lint: ## Check the format and the style of PKGS
	$(WITH) micromamba golangci-lint -- golangci-lint run $(ARGS) $(PKGS)

generate: ## Write the generated Go code again
	go generate ./...

build: ## Build bin/postern and bin/campus
	$(BUILD) -o bin/ ./cmd/postern ./cmd/campus

dist: ## Pack postern binaries for Linux (static) and macOS into dist/, with checksums
	rm -rf dist
	set -e; for target in $(TARGETS); do \
		os=$${target%/*} arch=$${target#*/}; name=postern_$(VERSION)_$${os}_$$arch; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o dist/$$name/postern ./cmd/postern; \
		cp -R LICENSE README.md docs dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

bench: ## Measure Postern beside Debezium; ARGS go to the benchmark
	$(WITH) $(SERVERS) -- go run ./internal/bench $(ARGS)

chaos: ## Run the long fault test; ARGS go to `go test`
	RIG_LONG=1 $(WITH) $(SERVERS) -- go test -count=1 -timeout=3h -v ./internal/chaos $(ARGS)
