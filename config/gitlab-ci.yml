# A job for .gitlab-ci.yml. Build the image, and push it to the project's registry as kbroker.
test:
  image: python:3.13
  services:
    - name: $CI_REGISTRY_IMAGE/kbroker
      alias: kafka
      variables:
        KAFKA_CREATE_TOPICS: "orders:3:1"
  variables:
    BOOTSTRAP_SERVERS: kafka:9092
  script:
    - make test
