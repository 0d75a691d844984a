# confluentinc/kafka-streams-examples, docker-compose.yml:
# Confluent's metrics reporter, and an init container that waits with cub and creates topics through ZooKeeper.
export KAFKA_BROKER_ID=1 KAFKA_ZOOKEEPER_CONNECT=zookeeper:32181 KAFKA_AUTO_CREATE_TOPICS_ENABLE=false
export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:29092,PLAINTEXT_HOST://localhost:9092
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
export KAFKA_METRIC_REPORTERS=io.confluent.metrics.reporter.ConfluentMetricsReporter KBROKER_REGISTRY_PORT=8081
cub kafka-ready -b kafka:29092 1 60 &
waiter=$!
start
wait $waiter
has_no_warning
export KAFKA_BROKER_ID=ignored KAFKA_ZOOKEEPER_CONNECT=ignored
kafka-topics --create --topic play-events --if-not-exists --zookeeper zookeeper:32181 --partitions 4 --replication-factor 1 |
  prints 'Created topic play-events.'
cub sr-ready kafka 8081 60
