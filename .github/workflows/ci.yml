name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # In Debian, because Ubuntu's browsers are snaps.
  linux:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      options: --init --shm-size=2g
    timeout-minutes: 90
    steps:
      - run: >
          apt-get update && apt-get install --yes --no-install-recommends
          ca-certificates git make python3-dev python3-pip python3-venv xz-utils
      - uses: actions/checkout@v4
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test-native

  windows:
    runs-on: windows-latest
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python tools/fetch_test_data.py .env/test-data
      - name: Build with MSVC, as docs/building.md says
        run: |
          cmake -S . -B build -DFLASHMOON_TESTS=ON
          cmake --build build --config Release --parallel
          cygpath --windows "$PWD/build/fetched/conda/Library/bin" >> "$GITHUB_PATH"
      - run: ctest --test-dir build --build-config Release --output-on-failure --parallel 4
        env:
          FLASHMOON_TEST_DATA: .env/test-data
          PYTHONUTF8: "1"

  # Each of these is slow, or compiles the project again, so they run weekly and on request.
  thorough:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - target: fuzz
          - target: test-sweeps
          - target: test-asan
          - target: test-tsan
          - target: test-arm
            packages: g++-aarch64-linux-gnu googletest qemu-user
          - target: test-windows
            packages: g++-mingw-w64-x86-64-posix googletest wine wine64
          - target: test-install
            packages: cmake g++ xz-utils
    steps:
      - run: >
          apt-get update && apt-get install --yes --no-install-recommends
          ca-certificates git make python3-dev python3-pip python3-venv ${{ matrix.packages }}
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: make ${{ matrix.target }}
