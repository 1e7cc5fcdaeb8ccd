# Every tool that `make` uses. `make tools` installs them into .tools/.
name: sakeeper
channels:
  - conda-forge
  - nodefaults
dependencies:
  # The committed built-in policy is reproducible with exactly this compiler.
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - openssl=3
  - etcd=3.4.16
  - kubernetes-helm=4.2.0
  - crane=0.21.6
  - oras=1.2.3
  - buildah=1.43.0
  # buildah will not start without it, though the build uses no network.
  - netavark=1.17.2
  - shellcheck=0.11.0
  - ruff=0.16.9
  - mypy=2.3.0
  - python=3.11
  - pip
  - pip:
      - componentize-py==0.25.1
