name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        command:
          - make test
          - RABBITMQ_VERSION=4.3 make e2e
          - RABBITMQ_VERSION=4.1.3 make e2e
          - RABBITMQ_VERSION=3.13.7 KUBERNETES_VERSION=1.30.3 make e2e
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: ${{ matrix.command }}

  kind:
    runs-on: ubuntu-24.04 # comes with Docker and kind
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - run: make e2e-kind IMAGE_FROM=source

  release:
    if: github.ref_type == 'tag'
    needs: [test, kind]
    permissions:
      contents: write
      packages: write
    uses: ./.github/workflows/release.yaml
