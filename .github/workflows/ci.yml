name: CI

# On main, the benchmark workflow calls this one.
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
      - uses: cachix/install-nix-action@v31
      - run: nix develop --command cargo fmt --check
      - run: nix develop --command cargo clippy --locked --all-targets --all-features -- -D warnings
      - run: nix develop --command cargo test --locked
      - name: Test with real servers, which needs root
        run: |
          nix develop --command bash <<'END'
          sudo -E env "PATH=$PATH" cargo test --locked --features server-tests --test servers </dev/null
          sudo -E env "PATH=$PATH" cargo test --locked --features server-tests --lib runtime::disk </dev/null
          END

  nix:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - run: nix run --inputs-from . nixpkgs#actionlint
      - run: nix flake check --print-build-logs
      - name: Run a smoke cell from a bundle built with real nixpkgs
        run: |
          nix build .#bundle-postgres
          result/bin/dbassay --cell doc/rf3 --profile smoke --output results/smoke
          result/bin/dbassay verify results/smoke
