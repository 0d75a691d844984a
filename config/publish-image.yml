# A workflow for .github/workflows/ of a copy of kbroker's own repository. It builds the image for x86-64 and Arm, each
# on its own processor, and for a release publishes both under one name in the repository's container registry.
# It has been checked with actionlint, and has not been run.
name: Publish image
on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read
  packages: write

env:
  REGISTRY: ghcr.io

jobs:
  build:
    strategy:
      matrix:
        include:
          - {os: ubuntu-latest, architecture: amd64}
          - {os: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag kbroker .
      - name: Try it
        run: |
          docker run --detach --name kafka kbroker
          docker exec kafka kafka-topics --bootstrap-server localhost:9092 --create --topic orders
      - if: github.event_name == 'release'
        uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - if: github.event_name == 'release'
        run: |
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCHITECTURE"
          docker tag kbroker "$image"
          docker push "$image"
        env:
          ARCHITECTURE: ${{ matrix.architecture }}

  publish:
    if: github.event_name == 'release'
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: |
          name="$REGISTRY/${GITHUB_REPOSITORY,,}"
          image="$name:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$image" --tag "$name:latest" "$image-amd64" "$image-arm64"
