# build, demo, test, lint and the rest first install the system packages that they lack.

GOLANGCI_LINT_VERSION := v2.15.0
NFPM_VERSION          := v2.48.0
APIDIFF_VERSION       := v0.0.0-20261211212107-2c960c75c82f
# mypy reads the types of pyzmq.
PYTHON_LINTERS        := ruff==0.16.9 mypy==2.3.0 pyzmq

# The commit that make compat compares with.
RELEASE := 3c0eb5f

TOOLS         := $(CURDIR)/bin/tools
GOLANGCI_LINT := bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)
NFPM          := bin/tools/nfpm-$(NFPM_VERSION)
APIDIFF       := bin/tools/apidiff-$(APIDIFF_VERSION)
PYTHON_LINT   := bin/tools/python-lint-$(firstword $(shell echo '$(PYTHON_LINTERS)' | cksum))
RELEASED      := bin/release-$(RELEASE)/evalbroker
DASHBOARD     := broker/internal/admin/dashboard
NEED          := sh deploy/install-deps.sh

# ./... leaves out folders named testdata.
GO_PACKAGES := ./... ./testdata/pgtest ./testdata/slowlink ./cmd/evalbroker/testdata/compat

# Tests wait as much as they work, so two share each core.
AT_ONCE := $$((2 * $$(getconf _NPROCESSORS_ONLN)))
E2E     := go test ./cmd/evalbroker/internal/e2e -timeout 30m -parallel $(AT_ONCE)

# The tag, or else a version that sorts by the commit's time.
VERSION  ?= $(shell git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null || \
	TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format='v0.0.0+git%cd.%h' 2>/dev/null || echo v0.0.0)
FUZZTIME ?= 30s
SEEDS    ?= 10000
# Only the system's own Python sees the system's packages.
export PYTHON ?= $(if $(wildcard /etc/debian_version),/usr/bin/python3,python3)

# Without a C compiler at its first run, go would turn cgo off and hide why zmq4 does not build.
export CGO_ENABLED := 1

.PHONY: build run demo test test-race test-python test-cgroups compat lint lint-python soak bench fuzz package clean help deps
.NOTPARALLEL:

build: deps ## Build bin/evalbroker
	go build -ldflags '-X main.version=$(VERSION)' -o bin/evalbroker ./cmd/evalbroker

run: build ## Run a broker; ARGS='-c FILE' gives it a config file
	bin/evalbroker serve $(ARGS)

demo: build ## Run jobs on a small fleet, and kill a worker on the way
	bin/evalbroker demo $(ARGS)

test: test-python ## Run every test; all but those of the binary have the race detector
	@$(NEED) build test
	go test -race -timeout 30m -p $(AT_ONCE) $(ARGS) $$(go list ./... | grep -v /e2e)
	$(E2E) $(ARGS)

test-race: ## Test the binary with the race detector, which doubles the work
	@$(NEED) build test
	$(E2E) -race $(ARGS)

test-python: build ## Test the Python package against real processes
	@$(NEED) python
	cd protocol/python && $(PYTHON) -m pytest -q

test-cgroups: ## Test limits with real cgroups, in a virtual machine
	@$(NEED) build vm
	sh cmd/evalbroker/internal/keeper/testdata/vm.sh bin/vm

compat: deps $(APIDIFF) $(RELEASED) ## Check that programs written against the release keep working
	go test -count=1 -v ./cmd/evalbroker/testdata/compat $(ARGS) \
		-apidiff '$(CURDIR)/$(APIDIFF)' -record '$(CURDIR)/testdata/compat/$(RELEASE)' -release '$(CURDIR)/$(RELEASED)'

lint: $(GOLANGCI_LINT) lint-python ## Check the Go code, the Python code and the dashboard
	@$(NEED) build lint
	go vet $(GO_PACKAGES)
	$(GOLANGCI_LINT) run $(GO_PACKAGES)
	cd $(DASHBOARD) && npm ci --no-audit --no-fund && npm run lint

lint-python: $(PYTHON_LINT)/ready ## Check the Python code alone
	$(PYTHON_LINT)/bin/ruff check .
	$(PYTHON_LINT)/bin/ruff format --check --exclude '*.md' .
	cd protocol/python && '$(CURDIR)/$(PYTHON_LINT)/bin/mypy'

soak: deps ## Simulate faults under SEEDS seeds
	go test ./broker/internal/sim -run TestSimulation -timeout 0 -seeds $(SEEDS)

bench: build ## Measure the broker beside each peer that is installed
	@$(NEED) python
	PYTHONPATH='$(CURDIR)/protocol/python/src' go run ./cmd/loadgen table -bin bin/evalbroker -python '$(PYTHON)' $(ARGS)

fuzz: deps ## Run each fuzz target for FUZZTIME
	@set -e; packages=$$(go list ./...); for package in $$packages; do \
		targets=$$(go test -list '^Fuzz' $$package) || { echo "$$targets"; exit 1; }; \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			go test $$package -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s; \
		done; \
	done

package: deps $(NFPM) ## Build a .deb and an .rpm into dist/
	rm -rf dist && mkdir -p dist/files
	go build -trimpath -ldflags '-s -X main.version=$(VERSION)' -o dist/files/evalbroker ./cmd/evalbroker
	for shell in bash zsh fish; do dist/files/evalbroker completion $$shell >dist/files/completion.$$shell || exit; done
	libraries=$$(sh deploy/package/libraries.sh dist/files/evalbroker) && for format in deb rpm; do \
		env $$libraries VERSION='$(VERSION)' ARCH=$$(go env GOARCH) $(NFPM) package -f deploy/package/nfpm.yml -p $$format -t dist || exit; \
	done
	rm -r dist/files

clean: ## Remove what make built
	rm -rf bin dist $(DASHBOARD)/node_modules

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

deps:
	@$(NEED) build

$(GOLANGCI_LINT):
	CGO_ENABLED=0 GOBIN='$(TOOLS)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/tools/golangci-lint $@

$(PYTHON_LINT)/ready:
	rm -rf $(@D)
	if command -v micromamba >/dev/null; then \
		micromamba create -y -q -p '$(CURDIR)/$(@D)' -c conda-forge python=3.11 $(PYTHON_LINTERS); \
	else \
		$(NEED) venv && $(PYTHON) -m venv $(@D) && $(@D)/bin/pip install -q $(PYTHON_LINTERS); \
	fi
	touch $@

$(APIDIFF):
	CGO_ENABLED=0 GOBIN='$(TOOLS)' go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
	mv bin/tools/apidiff $@

$(RELEASED): | deps
	sh testdata/compat/release.sh build $(RELEASE) $@

$(NFPM):
	CGO_ENABLED=0 GOBIN='$(TOOLS)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv bin/tools/nfpm $@
