# Publishes a release for a tag such as v0.3.0, which must be the version in Cargo.toml.
name: release
on:
  push:
    tags: ["v*"]
permissions: {}
defaults:
  run:
    shell: bash
jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    permissions: {contents: read}
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
    - run: scripts/release --image "ghcr.io/${GITHUB_REPOSITORY,,}" dist
    - uses: actions/upload-artifact@v4
      with: {name: "${{ matrix.runner }}", path: dist, if-no-files-found: error}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - uses: actions/download-artifact@v4
      with: {path: built}
    - name: Gather both architectures
      run: |
        mkdir dist
        for folder in built/*; do
          (cd "$folder" && sha256sum --check SHA256SUMS && rm SHA256SUMS)
          cp "$folder"/* dist
        done
        (cd dist && sha256sum -- *) >SHA256SUMS
        mv SHA256SUMS dist
        scripts/tools release >>"$GITHUB_PATH"
    - name: Push the image and the chart
      run: |
        version=${GITHUB_REF_NAME#v}
        image=ghcr.io/${GITHUB_REPOSITORY,,}:$version
        crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        for arch in amd64 arm64; do
          crane push "dist/windlass-image-$version-linux-$arch.tar" "$image-$arch"
        done
        crane index append --tag "$image" --manifest "$image-amd64" --manifest "$image-arm64"
        helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        helm push "dist/windlass-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
    - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$IS_PRERELEASE" dist/*
      env:
        IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
