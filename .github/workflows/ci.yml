name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # .ci/run installs the newer ones itself, with micromamba.
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      # As root, because the tests of a full disk mount a small one.
      - run: sudo env "PATH=$PATH" .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-14, windows-2022]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: pypa/cibuildwheel@v4.4.0
      - if: matrix.os == 'ubuntu-24.04'
        run: for source in . plugins/*; do pipx run build --sdist --outdir wheelhouse "$source"; done
      - if: matrix.os == 'ubuntu-24.04'
        run: |
          for name in privateuse1 torch; do pipx run build --wheel -o wheelhouse plugins/$name; done
          for name in cuda itt; do pipx run cibuildwheel==4.4.0 plugins/$name; done
        env:
          CIBW_SKIP: "*musllinux*"
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/
