name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  checks:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  build:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # With glibc and not musl, so that the client has the allocator of every other build.
      - env:
          RUSTFLAGS: -C target-feature=+crt-static
        run: cargo install --locked --path . --profile dist --target x86_64-unknown-linux-gnu --root "$RUNNER_TEMP"
      - name: See that it is the tag's version, and needs no library
        run: |
          [[ $("$RUNNER_TEMP/bin/dbassay" --version) == "dbassay ${GITHUB_REF_NAME#v}" ]]
          sudo chroot "$RUNNER_TEMP" /bin/dbassay list >/dev/null
          "$RUNNER_TEMP/bin/dbassay" --cell doc --target sqlite --profile smoke --output "$RUNNER_TEMP/run"
      - run: |
          install -D "$RUNNER_TEMP/bin/dbassay" dist/dbassay-x86_64-linux
          cd dist && sha256sum dbassay-x86_64-linux >SHA256SUMS
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/
          overwrite: true

  release:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes 'A static binary for x86-64 Linux. CHANGELOG.md says what has changed.'
