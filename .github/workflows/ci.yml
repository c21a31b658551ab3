name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    strategy:
      fail-fast: false
      matrix:
        image: ["debian:12", "ubuntu:24.04"]
    runs-on: ubuntu-latest
    container: ${{ matrix.image }}
    timeout-minutes: 90
    steps:
      - name: Install git, so that the checkout is a repository
        run: |
          apt-get update
          apt-get install -y --no-install-recommends git ca-certificates
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/reel-ci/tidy
          key: ${{ matrix.image }}-${{ github.sha }}
          restore-keys: ${{ matrix.image }}-
      - run: .ci/run
