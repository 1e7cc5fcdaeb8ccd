SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: build demo test test-release test-languages test-oldest test-node lint check-builtin generate tools test-tools package release dist image bench

TOOLS := $(CURDIR)/.tools
TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
SAKEEPER := "$(TARGET)/debug/sakeeper"
WASM := wasm32-unknown-unknown
POLICY_CRATES := builtin kyverno puppet tenant-tiers workload-identity
PUBLISHED := sakeeper-guest sakeeper-engine sakeeper-sandbox sakeeper-modules sakeeper-controller sakeeper
OLDEST_KUBERNETES := 1.30.3
# Each module that is embedded in the binary, and its folder.
EMBEDDED := builtin:default kyverno:kyverno
CORE_SUITE := parity scope fields other_writers revocation chart_rights forgery bindings secrets swap_resource webhook objects::chart boundary::chart
TEST_TOOLS := cosign=3.0.4 nodejs=22.22.3 lua=5.5.0 selene=0.29.0
NODE_PACKAGES := @bytecodealliance/jco@1.42.0 @biomejs/biome@2.6.11 typescript@7.0.2
# These tests pack a whole interpreter into each module, which takes minutes.
OTHER_LANGUAGES := python_policy javascript_policy
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ARCHIVE := sakeeper-$(VERSION)-$(shell uname -s -m | tr 'A-Z ' 'a-z-')
IMAGE ?= sakeeper:$(VERSION)
# Compiling the built-in policy ahead of time takes a second build of wasmtime, so only a release does it.
WORKSPACE := --locked --workspace --no-default-features
# Each cluster test has a control plane of its own, and mostly waits for it.
export RUST_TEST_THREADS ?= 4

# Whoever has a wasm target and a control plane of their own needs no tool environment.
WASM_LIBRARY := $(shell test -d "$$(rustc --print target-libdir --target $(WASM) 2>/dev/null)" && echo yes)
ifeq ($(and $(KUBEBUILDER_ASSETS),$(WASM_LIBRARY)),)
PINNED := yes
export PATH := $(TOOLS)/env/bin:$(TOOLS)/test/bin:$(PATH)
endif

build: tools
	cargo build $(WORKSPACE) --all-targets

tools:
	@$(if $(PINNED),.ci/install-tools "$(TOOLS)/env" --file environment.yml,true)

# Apart from the rest, because only the tests of signatures, JavaScript, the Argo CD health check and the alerts need them.
test-tools:
ifdef PINNED
	@.ci/install-tools "$(TOOLS)/test" $(TEST_TOOLS)
	@.ci/install-promtool "$(TOOLS)/test/bin"
	@npm ls --global --prefix "$(TOOLS)/test" --silent $(NODE_PACKAGES) --parseable | wc -l | grep -qx $(words $(NODE_PACKAGES)) \
		|| npm install --global --prefix "$(TOOLS)/test" --silent $(NODE_PACKAGES)
endif

demo: tools
	@echo 'Building sakeeper and the demo. The first time, that takes a few minutes.'
	cargo build --locked --profile demo --no-default-features --package sakeeper --package sakeeper-tests --bins
	@"$(TARGET)/demo/demo"

# Go's collector takes a quarter of a control plane's time at its default.
test test-oldest: export GOGC := 400

test: lint build
	cargo test $(WORKSPACE) --no-fail-fast -- $(OTHER_LANGUAGES:%=--skip %)

test-release: check-builtin test-languages package dist $(if $(PINNED),test-oldest)
	.ci/check-dist dist/$(ARCHIVE).tar.gz
	$(MAKE) test-node

test-languages: test-tools build
	cargo test $(WORKSPACE) --test e2e -- $(OTHER_LANGUAGES)

test-node: build
	@.ci/install-node-disk "$(TOOLS)/node"
	rm -f "$(TARGET)/node-image.tar"
	$(MAKE) image IMAGE="docker-archive:$(TARGET)/node-image.tar"
	SAKEEPER_TEST_PATIENCE=400 cargo test $(WORKSPACE) --test node -- --nocapture

# The core suite again, on the oldest Kubernetes that sakeeper supports.
test-oldest: build
	@.ci/install-tools "$(TOOLS)/oldest" kubernetes-server=$(OLDEST_KUBERNETES)
	KUBEBUILDER_ASSETS="$(TOOLS)/oldest/bin" EXPECT_KUBERNETES=v$(OLDEST_KUBERNETES) \
		cargo test $(WORKSPACE) --test e2e -- $(CORE_SUITE:%=%::)

lint: tools test-tools
	cargo fmt --all --check
	cargo clippy $(WORKSPACE) --all-targets --test node -- --deny warnings
	cargo clippy --locked --target $(WASM) $(POLICY_CRATES:%=--package %) --package sakeeper-guest --package sakeeper-cel -- --deny warnings
	shellcheck .ci/run .ci/install-* .ci/check-dist host/deploy/stage-image tests/tests/node/init.sh
	selene --config .ci/selene.toml host/deploy/argocd-health.lua
	helm lint --strict --quiet host/deploy/chart
	ruff format --check policies host/templates/python
	ruff check policies host/templates/python
	rm -rf "$(TARGET)/python" && componentize-py --quiet -d wit/2.0.0 -w policy bindings "$(TARGET)/python"
	for app in policies/previews host/templates/python; do \
		MYPYPATH="$(TARGET)/python" mypy --strict --follow-imports=silent $$app/*.py; done
	biome ci --indent-style=space --line-width=100 host/templates/javascript/*.js
	rm -rf "$(TARGET)/javascript" && jco guest-types --quiet wit/2.0.0 --out-dir "$(TARGET)/javascript"
	tsc --noEmit --strict --allowJs --checkJs --target es2022 --module es2022 \
		"$(TARGET)"/javascript/*.d.ts host/templates/javascript/*.js

# The bytes depend on no path of the machine that builds them.
BUILD_EMBEDDED = for module in $(EMBEDDED); do CARGO_TARGET_DIR="$(TARGET)/builtin" \
	CARGO_PROFILE_RELEASE_LTO=fat CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1 CARGO_PROFILE_RELEASE_OPT_LEVEL=s \
	CARGO_ENCODED_RUSTFLAGS="--remap-path-prefix=$$(dirname "$$(cargo metadata --locked --format-version 1 \
		| grep -o '"manifest_path":"[^"]*/postcard-[^"]*' | cut -d'"' -f4)" | xargs -d'\n' dirname)=deps" \
	$(SAKEEPER) policy build "policies/$${module\#*:}" --out "$(1)/$${module%:*}.wasm"; done

check-builtin: build
	@$(call BUILD_EMBEDDED,$(TARGET))
ifdef PINNED
	@for file in host/sandbox/*.wasm; do cmp "$(TARGET)/$${file##*/}" "$$file" || { echo "$$file is stale: run \`make generate\`"; exit 1; }; done
else
	@echo 'The embedded policies build. Only the pinned compiler reproduces their bytes; CI compares them.'
endif

# Rewrites the committed files that are made from source.
generate: build
	@$(call BUILD_EMBEDDED,host/sandbox)
	UPDATE_SCHEMAS=1 cargo test $(WORKSPACE) --lib the_published_schema

# Each crate compiles from its own archive, without this checkout. cargo's own verification would
# build the dependencies again for each crate, so they are checked together.
UNPACKED = $(TARGET)/package/$(1)-$(VERSION)
HOST_LIBRARIES := $(filter-out sakeeper sakeeper-guest,$(PUBLISHED))
package: tools
	cargo package --locked --allow-dirty --no-verify $(PUBLISHED:%=--package %)
	cd "$(TARGET)/package" && for crate in $(PUBLISHED:%=%-$(VERSION)); do rm -rf $$crate && tar -xzmf $$crate.crate; done
	cargo check --no-default-features --target-dir "$(TARGET)" --manifest-path "$(call UNPACKED,sakeeper)/Cargo.toml" \
		$(foreach crate,$(HOST_LIBRARIES),--config 'patch.crates-io.$(crate).path="$(call UNPACKED,$(crate))"')
	cargo check --target $(WASM) --target-dir "$(TARGET)" --manifest-path "$(call UNPACKED,sakeeper-guest)/Cargo.toml"

release: tools
	cargo build --locked --release --package sakeeper

dist: release
	rm -rf dist/$(ARCHIVE) && mkdir -p dist/$(ARCHIVE)
	cp -R "$(TARGET)/release/sakeeper" README.md CHANGELOG.md LICENSE docs wit host/deploy dist/$(ARCHIVE)
	cd dist && tar -czf $(ARCHIVE).tar.gz $(ARCHIVE) && rm -r $(ARCHIVE)
	cd dist && sha256sum $(ARCHIVE).tar.gz | tee $(ARCHIVE).tar.gz.sha256

image: release
	host/deploy/stage-image "$(TARGET)/release/sakeeper" "$(TARGET)/image"
	CONTAINERS_HELPER_BINARY_DIR="$(TOOLS)/env/lib/podman" BUILDAH_ISOLATION=chroot \
		buildah build --signature-policy host/deploy/buildah-trust.json --file host/deploy/Containerfile --tag $(IMAGE) "$(TARGET)/image"

# BENCH is compare (the default, about 40 minutes), copies, evaluate, objects, policies, scale or soak. Run nothing else meanwhile.
bench: tools
	cargo build --locked --release --package sakeeper --package sakeeper-tests --bin sakeeper --example bench
	"$(TARGET)/release/examples/bench" $(BENCH)
