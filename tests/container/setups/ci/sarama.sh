# IBM/sarama, docker-compose.yml: five brokers with racks and a replica selector, which become one service here.
export KBROKER_BROKERS=5 KBROKER_RACKS=1,2,3,4,5 KAFKA_VERSION=3.1.2 KAFKA_CFG_BROKER_ID=1 KAFKA_CFG_DEFAULT_REPLICATION_FACTOR=2
export KAFKA_CFG_LISTENERS=LISTENER_INTERNAL://:9091,LISTENER_LOCAL://:29091 KAFKA_CFG_AUTO_CREATE_TOPICS_ENABLE=false
export KAFKA_CFG_ADVERTISED_LISTENERS=LISTENER_INTERNAL://kafka:9091,LISTENER_LOCAL://localhost:29091
export KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=LISTENER_INTERNAL:PLAINTEXT,LISTENER_LOCAL:PLAINTEXT
export KAFKA_CFG_REPLICA_SELECTOR_CLASS=org.apache.kafka.common.replica.RackAwareReplicaSelector
start
has_no_warning
kafka-broker-api-versions.sh --bootstrap-server localhost:29091 | prints 'localhost:29095 (id: 5 rack: 5'
fails kafka-console-producer.sh --bootstrap-server localhost:29093 --topic unknown <<<lost | prints 'does not exist'
