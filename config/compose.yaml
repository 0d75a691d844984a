# docker compose --file config/compose.yaml up --build
#
# Programs on this machine use localhost:9092, and the other services use kafka:9092. Neither needs a listener setting.
services:
  kafka:
    image: kbroker
    build: ..
    ports:
      # Without the address, anyone who can reach this machine gets in, with no password.
      - "127.0.0.1:9092:9092"
      - "127.0.0.1:9644:9644" # the console
    environment:
      KAFKA_CREATE_TOPICS: "orders:3:1,customers:1:1:compact"
    volumes:
      - kafka-data:/var/lib/kafka/data

  # Stands for your application.
  app:
    image: kbroker
    pull_policy: never
    command: kbroker consume orders --follow --bootstrap-server kafka:9092
    healthcheck:
      disable: true
    depends_on:
      kafka:
        condition: service_healthy

volumes:
  kafka-data:
