# shellcheck shell=bash disable=SC2154
# The benchmark workflow, from its own file. Its first job is these very checks, and is left out.

benchmark() {
  "$root/tests/workflows/run.py" benchmark.yml ../github --without-checks --input plan=../tests/workflows/tiny "$@"
}

test_the_benchmark_workflow_publishes_a_site_that_verifies_and_keeps_its_history() {
  local dbassay
  dbassay=$(built runner)/bin/dbassay
  enter_copy
  # Only the tiny plan's image, since packing the others takes minutes.
  sed -i 's/bundleOf "bundle" images/bundleOf "bundle" { inherit (images) postgres; }/' flake.nix
  commit
  benchmark
  echo edit >>README.md
  commit
  benchmark

  "$dbassay" verify ../github/pages --signers ../github/key.pub | grep 'were drawn again'
  same "$(grep -c '"postgres"' ../github/pages/results.csv)" 1
  same "$(grep '"postgres"' ../github/pages/history.csv | cut -d , -f 7 | tr -d '"' | xargs)" \
    "$(git rev-parse HEAD~ HEAD | cut -c -10 | xargs)"
  same "$(sort ../github/tags/*)" "$(git rev-parse HEAD~ HEAD | sort)"

  # Three jobs, and no history of theirs yet: a second attempt takes the place of the first.
  benchmark --input split=target --rerun measure
  local newest
  newest=$(dirname "$(grep -l 'by target' ../github/releases/*/.title)")
  same "$(tar -xOf "$newest/cohort.tar.gz" cohort/cohort.json | jq -c '[.jobs[].attempt]')" '["2","2","2"]'
  same "$(jq -c '[.sources, (.files | keys | map(select(startswith("run-"))) | length)]' ../github/pages/site.json)" \
    '[["evidence/1-cohort"],3]'
}

test_a_workflow_publishes_nothing_after_a_step_that_fails() {
  enter_copy
  sed -i 's/nix build .#bundle /nix build .#misspelt /' .github/workflows/benchmark.yml
  commit
  refused 1 'publish: skipped' benchmark
  [[ ! -e ../github/pages && ! -e ../github/releases ]]
}
