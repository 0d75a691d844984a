# testcontainers/testcontainers-dotnet, src/Testcontainers.Kafka/ConfluentConfiguration.cs, with the comma that some of its
# releases leave at the end of the advertised listeners.
export KAFKA_ZOOKEEPER_CONNECT=localhost:2181 KAFKA_LISTENERS=PLAINTEXT://:9092,BROKER://:9093
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT
export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://127.0.0.1:32768,BROKER://127.0.0.1:9093,
echo '' >/etc/confluent/docker/ensure
start /etc/confluent/docker/run
logs 'started (kafka.server.KafkaServer)'
logs 'is ready at 127.0.0.1:32768'
has_no_warning
