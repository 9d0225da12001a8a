SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:

# Part of a test's name, and how many e2e tests run at once.
FILTER ?=
THREADS ?= 6

BUILT := $(or $(CARGO_TARGET_DIR),target)/debug
# What `make e2e-kind` puts in the image: a binary, or `source` to compile one in Docker.
IMAGE_FROM ?= $(BUILT)/retry-operator
CRD := crds/retrytopologies.retrytopology.dev.yaml
STACK := $(BUILT)/examples/stack
# These run a command with pinned tools on its PATH, which they install on first use.
WITH_STACK := e2e/with-tools.sh stack
WITH_TOOLS := e2e/with-tools.sh test
WITH_LINTERS := e2e/with-tools.sh lint
STALE := { echo 'Run `make generate`.'; exit 1; }

.PHONY: help build demo dev stack test lint unit generate check-generated e2e e2e-kind test-versions test-installed bench chaos

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the operator, the plugin and the local stack
	cargo build --workspace --locked --bins --examples

demo: build ## Watch messages retry and park, on a local API server and broker
	@$(WITH_STACK) $(STACK) demo

dev: build ## Keep a local API server, broker and operator up
	@$(WITH_STACK) $(STACK) dev

stack: build ## Keep a local API server and broker up, for quick runs of `make e2e`
	@$(WITH_STACK) $(STACK) up

test: lint unit check-generated e2e ## Run every check

lint: ## Run the formatters' checks, the linters and the type checkers
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- --deny warnings
	$(WITH_LINTERS) shellcheck .ci/run $$(find e2e config -name '*.sh')
	$(WITH_LINTERS) actionlint
	$(WITH_LINTERS) config/tests/lint.sh
	$(WITH_LINTERS) env -C docs/examples/python sh -c 'ruff format --check && ruff check && mypy .'
	$(WITH_LINTERS) npm run --prefix docs/examples/node lint

unit: ## Run the tests that need no server
	cargo test --workspace --locked

generate: build ## Write the generated files
	$(BUILT)/retry-operator --print-crd >$(CRD)
	$(WITH_TOOLS) config/generate.sh

check-generated: build ## Fail if a generated file is stale
	$(BUILT)/retry-operator --print-crd | diff -u $(CRD) - || $(STALE)
	copy=$$(mktemp -d); trap 'rm -rf "$$copy"' EXIT; cp -R Cargo.toml crds config "$$copy"; \
		$(WITH_TOOLS) "$$copy/config/generate.sh"; diff -ru config "$$copy/config" || $(STALE)

e2e: build ## Run the end-to-end tests, or those that match FILTER=name
	cargo test --workspace --locked --test e2e --no-run
	$(WITH_TOOLS) $(STACK) run -- cargo test --workspace --locked --test e2e -- --test-threads $(THREADS) $(FILTER)

e2e-kind: build ## Test the image, the chart and config/default on kind; needs Docker and kind
	$(WITH_TOOLS) e2e/kind/run.sh $(IMAGE_FROM) --test-threads $(THREADS) $(FILTER)

test-versions: ## Run the end-to-end tests on the other RabbitMQ and Kubernetes versions
	env -u E2E_STACK RABBITMQ_VERSION=4.3 $(MAKE) e2e
	env -u E2E_STACK RABBITMQ_VERSION=4.1.3 $(MAKE) e2e
	env -u E2E_STACK RABBITMQ_VERSION=3.13.7 KUBERNETES_VERSION=1.30.3 $(MAKE) e2e

test-installed: build ## Run the demo with binaries from `cargo install --git` and from `cargo package`
	$(WITH_STACK) e2e/installed.sh $(STACK)

bench: ## Measure release builds; SECTIONS='single bulk fleet crowd flow plugin import migration' picks some
	cargo build --workspace --locked --release --bins --example bench
	@$(WITH_STACK) $(dir $(BUILT))release/examples/bench $(SECTIONS)

chaos: build ## Count lost messages under faults, on RabbitMQ 4.2 and 4.3; FLAGS='--seed 2 --messages 5000'
	@for version in $(or $(RABBITMQ_VERSION),4.2.5 4.3); do \
		RABBITMQ_VERSION=$$version $(WITH_STACK) $(BUILT)/examples/chaos $(FLAGS); \
	done
