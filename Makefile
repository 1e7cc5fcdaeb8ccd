SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: build demo test lint check-builtin generate tools

TOOLS := $(CURDIR)/.tools
TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
SAKEEPER := "$(TARGET)/debug/sakeeper"
WASM := wasm32-unknown-unknown
POLICY_CRATES := builtin puppet tenant-tiers workload-identity

# Whoever has a wasm target and a control plane of their own needs no tool environment.
WASM_LIBRARY := $(shell test -d "$$(rustc --print target-libdir --target $(WASM) 2>/dev/null)" && echo yes)
ifeq ($(and $(KUBEBUILDER_ASSETS),$(WASM_LIBRARY)),)
PINNED := yes
export PATH := $(TOOLS)/env/bin:$(PATH)
endif

build: tools
	cargo build --locked --workspace --all-targets

tools:
	@$(if $(PINNED),.ci/install-tools "$(TOOLS)/env" --file environment.yml,true)

demo: build
	@"$(TARGET)/debug/examples/demo"

test: lint check-builtin
	cargo test --locked --workspace

lint: tools
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --target $(WASM) $(POLICY_CRATES:%=--package %) --package sakeeper-guest -- --deny warnings
	shellcheck .ci/*
	ruff format --check policies
	ruff check policies
	rm -rf "$(TARGET)/python" && componentize-py --quiet -d wit -w policy bindings "$(TARGET)/python"
	MYPYPATH="$(TARGET)/python" mypy --strict --follow-imports=silent policies/previews/app.py

# The bytes depend on no path of the machine that builds them.
BUILD_BUILTIN = CARGO_TARGET_DIR="$(TARGET)/builtin" \
	CARGO_PROFILE_RELEASE_LTO=fat CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1 \
	CARGO_ENCODED_RUSTFLAGS="--remap-path-prefix=$$(dirname "$$(cargo metadata --locked --format-version 1 \
		| grep -o '"manifest_path":"[^"]*/postcard-[^"]*' | cut -d'"' -f4)" | xargs -d'\n' dirname)=deps" \
	$(SAKEEPER) policy build policies/default --out

check-builtin: build
	@$(BUILD_BUILTIN) "$(TARGET)/builtin.wasm"
ifdef PINNED
	@cmp "$(TARGET)/builtin.wasm" host/builtin.wasm || { echo 'host/builtin.wasm is stale: run `make generate`'; exit 1; }
else
	@echo 'The built-in policy builds. Only the pinned compiler reproduces its bytes; CI compares them.'
endif

# Rewrites the committed files that are made from source.
generate: build
	@$(BUILD_BUILTIN) host/builtin.wasm
	UPDATE_SCHEMAS=1 cargo test --locked --workspace --lib the_published_schema
