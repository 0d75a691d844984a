# A workflow for .github/workflows/. Build the image, push it to your registry, and put its name in the repository
# variable KBROKER_IMAGE.
name: Test
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    services:
      # The steps start once the image's own health check has passed.
      kafka:
        image: ${{ vars.KBROKER_IMAGE }}
        ports:
          - 9092:9092
        env:
          KAFKA_CREATE_TOPICS: "orders:3:1"
    env:
      # A job that runs in a container uses kafka:9092, and needs no ports.
      BOOTSTRAP_SERVERS: localhost:9092
    steps:
      - uses: actions/checkout@v4
      - run: make test
