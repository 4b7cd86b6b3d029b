# Tests every change. A tag such as v0.2.0 also publishes; CONTRIBUTING.md says what that needs.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          # The tests hold the code to each release.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD"
      - run: ./dev test
      - if: github.ref_type == 'tag'
        run: ./dev test arm && ./dev dist "$GITHUB_REF_NAME"
      - if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist

  pypi:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  crates:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-latest
    environment: release
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
      - uses: rust-lang/crates-io-auth-action@v1
        id: auth
      # `./dev dist` has built these packages, which takes LLVM. A crate that is out already is left alone.
      - run: |
          for crate in randhlo-hlo randhlo-targets randhlo-rules randhlo; do
            cargo info --registry crates-io "$crate@${GITHUB_REF_NAME#v}" || cargo publish --locked --no-verify --package "$crate"
          done
        env:
          CARGO_REGISTRY_TOKEN: ${{ steps.auth.outputs.token }}
