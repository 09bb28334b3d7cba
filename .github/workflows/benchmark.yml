# Each step that decides anything is one dbassay command. tests/workflows runs this file locally.
name: Benchmark

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      checks-only:
        description: Run the checks and no benchmark
        type: boolean
        default: false
      plan:
        description: The file in plans/; full needs self-hosted runners
        type: choice
        options: [published, full]
        default: published
      split:
        description: A job for each cell, or for each database and node count
        type: choice
        options: [cell, target]
        default: cell
      runner:
        description: The label of the runners that measure
        type: string
        default: ubuntu-24.04

permissions: {}

# A benchmark that has begun is left to finish.
concurrency:
  group: benchmark-${{ github.ref }}-${{ inputs.checks-only == true }}

defaults:
  run:
    shell: bash

env:
  PLAN: plans/${{ inputs.plan || 'published' }}.toml
  # Hosted runners differ, and one database's cells would take some of them too long.
  SPLIT: ${{ inputs.split || 'cell' }}
  # Earlier cohorts on the site. A report takes 1,000 runs, and each job is one.
  HISTORY: 20

jobs:
  # At once: after main's workflows have changed, this token may no longer tag an earlier commit.
  tag:
    if: ${{ !inputs.checks-only && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      contents: write
    outputs:
      name: ${{ steps.tag.outputs.name }}
    steps:
      - id: tag
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          name=cohort-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT
          gh api "repos/$GITHUB_REPOSITORY/git/refs" -f "ref=refs/tags/$name" -f "sha=$GITHUB_SHA"
          echo "name=$name" >>"$GITHUB_OUTPUT"

  checks:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  bundle:
    needs: checks
    if: ${{ !inputs.checks-only }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    outputs:
      sha256: ${{ steps.split.outputs.sha256 }}
      images: ${{ steps.split.outputs.images }}
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - run: nix build .#bundle --print-build-logs && result/bin/dbassay bundle
      - id: plan
        run: |
          result/bin/dbassay plan "$PLAN" --split "$SPLIT"
          matrix=$(result/bin/dbassay plan "$PLAN" --split "$SPLIT" --json)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
      - id: split
        run: |
          sha256=$(nix/split result parts)
          images=$(jq -c '.images | keys' parts/manifest.json)
          printf '%s\n' "sha256=$sha256" "images=$images" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with:
          name: part-runner
          path: |
            parts/
            !parts/image-*
          compression-level: 0
          overwrite: true
      - uses: actions/upload-artifact@v7
        with:
          name: images
          path: parts/image-*
          compression-level: 0
          overwrite: true

  # A step uploads one artifact and a download takes all of it, so each image gets its own here.
  images:
    needs: bundle
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      matrix:
        image: ${{ fromJSON(needs.bundle.outputs.images) }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: images
      - uses: actions/upload-artifact@v7
        with:
          name: part-${{ matrix.image }}
          path: image-${{ matrix.image }}.nar.gz
          if-no-files-found: error
          compression-level: 0
          overwrite: true

  measure:
    name: ${{ matrix.job }}
    needs: [bundle, images]
    runs-on: ${{ inputs.runner || 'ubuntu-24.04' }}
    timeout-minutes: ${{ inputs.plan == 'full' && 7200 || 360 }}
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.bundle.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - uses: actions/download-artifact@v8
        with:
          pattern: part-@(runner|${{ join(matrix.images, '|') }})
          merge-multiple: true
          path: parts
      - env:
          SHA256: ${{ needs.bundle.outputs.sha256 }}
        run: nix/join parts "$SHA256" bundle && rm -r parts
      # Progress goes to this step's log as it happens. With exec, a cancellation's signal reaches
      # dbassay, and the step's time limit leaves room to upload what it then signs. The power cuts
      # need root.
      - name: Measure
        timeout-minutes: ${{ inputs.plan == 'full' && 7170 || 330 }}
        env:
          JOB: ${{ matrix.job }}
          KEY: ${{ secrets.DBASSAY_SIGNING_KEY }}
        run: |
          mkdir -p results
          exec env -u KEY .github/as-root bundle/bin/dbassay --plan "$PLAN" --job "$JOB" \
            --label "${GITHUB_SHA::10}" --key /dev/stdin --output "results/$JOB" < <(printenv KEY)
      - if: always()
        run: sudo chown -R "$(id -u)" results
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: run-${{ matrix.job }}
          path: results/
          overwrite: true
      - name: Keep a failed attempt, which a re-run would replace
        if: failure() || cancelled()
        uses: actions/upload-artifact@v7
        with:
          name: attempt-${{ github.run_attempt }}-${{ matrix.job }}
          path: results/

  # Failed cases are published as such. Without a sound run of every job, aggregate refuses.
  aggregate:
    needs: [tag, bundle, measure]
    if: ${{ !cancelled() && needs.measure.result != 'skipped' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      title: ${{ steps.earlier.outputs.title }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: cachix/install-nix-action@v31
      - uses: actions/download-artifact@v8
        with:
          name: part-runner
          path: parts
      - env:
          SHA256: ${{ needs.bundle.outputs.sha256 }}
        run: nix/join parts "$SHA256" bundle
      - uses: actions/download-artifact@v8
        with:
          pattern: run-*
          merge-multiple: true
          path: results
      - env:
          KEY: ${{ secrets.DBASSAY_SIGNING_KEY }}
        run: bundle/bin/dbassay aggregate results/* --plan "$PLAN" --key <(printenv KEY) --output cohort
      - uses: actions/upload-artifact@v7
        with:
          name: cohort
          path: cohort/
          overwrite: true
      # Not an earlier attempt's, which shares the runs that were not repeated.
      - name: Fetch the earlier cohorts of the same work
        id: earlier
        env:
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ needs.tag.outputs.name }}
        run: |
          export TITLE
          TITLE="$PLAN by $SPLIT, $(jq -r '"method \(.method_version), plan \(.plan_sha256[:12])"' cohort/cohort.json)"
          echo "title=$TITLE" >>"$GITHUB_OUTPUT"
          mkdir earlier
          gh release list --repo "$GITHUB_REPOSITORY" --limit 200 --exclude-drafts --json name,tagName |
            jq -r 'map(select(.name == env.TITLE and .tagName != env.TAG))[:env.HISTORY | tonumber][].tagName' |
            while read -r tag; do
              mkdir "earlier/$tag"
              gh release download "$tag" --repo "$GITHUB_REPOSITORY" --pattern cohort.tar.gz --output - |
                tar -xz -C "earlier/$tag" --strip-components 1
            done
      - env:
          KEY: ${{ secrets.DBASSAY_SIGNING_KEY }}
        run: |
          shopt -s nullglob
          bundle/bin/dbassay report cohort earlier/* --key <(printenv KEY) --output site
          bundle/bin/dbassay verify site
      - uses: actions/upload-artifact@v7
        with:
          name: site
          path: site/
          overwrite: true

  # Artifacts expire, and an auditor needs both the evidence and the bundle that made it.
  release:
    needs: [tag, bundle, aggregate]
    if: ${{ !cancelled() && needs.aggregate.result == 'success' && needs.tag.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: cohort
          path: cohort
      - uses: actions/download-artifact@v8
        with:
          pattern: part-*
          merge-multiple: true
          path: parts
      - env:
          GH_TOKEN: ${{ github.token }}
          SHA256: ${{ needs.bundle.outputs.sha256 }}
          TAG: ${{ needs.tag.outputs.name }}
          TITLE: ${{ needs.aggregate.outputs.title }}
        run: |
          tar -czf cohort.tar.gz cohort
          if gh release view "$TAG" --repo "$GITHUB_REPOSITORY" &>/dev/null; then
            # Some jobs were run again, as the new cohort says.
            exec gh release upload "$TAG" cohort.tar.gz --repo "$GITHUB_REPOSITORY" --clobber
          fi
          gh release create "$TAG" cohort.tar.gz parts/* --repo "$GITHUB_REPOSITORY" \
            --verify-tag --latest=false --title "$TITLE" \
            --notes "The signed cohort of $PLAN, and its bundle for \`nix/join DIR $SHA256 bundle\`."

  # Only what has been released, so that every published figure can be audited.
  publish:
    needs: release
    if: ${{ !cancelled() && needs.release.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: site
          path: site
      - uses: actions/upload-pages-artifact@v5
        with:
          name: pages-${{ github.run_attempt }}
          path: site
      - id: deploy
        uses: actions/deploy-pages@v5
        with:
          artifact_name: pages-${{ github.run_attempt }}
