# testcontainers/testcontainers-rs-modules-community, src/kafka/apache.rs: it writes its start script into /opt/kafka.
export KAFKA_LISTENERS=PLAINTEXT://0.0.0.0:9092,BROKER://0.0.0.0:9093 KAFKA_BROKER_ID=1
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT
script=/opt/kafka/testcontainers_start.sh
printf '%s\n' '#!/usr/bin/env bash' 'export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:32768,BROKER://localhost:9093' \
  /etc/kafka/docker/run >$script
chmod 755 $script
start $script
logs 'Kafka Server started'
kafka-cluster.sh list-endpoints -b localhost:9092 | prints 'localhost 32768'
