# testcontainers/testcontainers-rs-modules-community, src/kafka/confluent.rs: it waits for a line of ZooKeeper's, gives the
# broker its published port with kafka-configs, and waits for a line of the controller's.
export KAFKA_ZOOKEEPER_CONNECT=localhost:2181 KAFKA_BROKER_ID=1 KAFKA_LISTENERS=PLAINTEXT://0.0.0.0:9093,BROKER://0.0.0.0:9092
export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9093,BROKER://localhost:9092
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT
start bash -c 'zookeeper-server-start zookeeper.properties & cd /etc/confluent/docker; . ./bash-config && ./configure && ./launch'
logs 'Creating new log file'
fails grep 'auto leader balancing' $log
kafka-configs --alter --bootstrap-server 0.0.0.0:9092 --entity-type brokers --entity-name 1 \
  --add-config 'advertised.listeners=[PLAINTEXT://127.0.0.1:32768,BROKER://localhost:9092]'
logs 'Checking need to trigger auto leader balancing'
kafka-broker-api-versions --bootstrap-server localhost:9093 | prints '127.0.0.1:32768 (id: 1 '
has_no_warning
