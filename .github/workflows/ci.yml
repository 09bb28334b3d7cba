name: CI

# On main and for a tag, the other workflows call this one.
on:
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  rust:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Take the Rust that the project is tested with, since a newer one has new lints
        run: '[[ $(rustc --version) == "rustc 1.95."* ]] || rustup default 1.95'
      - name: Lint and test, with real servers, which need root
        run: sudo --preserve-env env "PATH=$PATH" .ci/run lint unit servers

  nix:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - run: nix flake check --print-build-logs
      - name: Run a smoke cell from a bundle built with real nixpkgs
        run: |
          nix build .#bundle-postgres
          result/bin/dbassay --cell doc/rf3 --profile smoke --output results/smoke
          result/bin/dbassay verify results/smoke
