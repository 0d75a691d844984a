# tchiotludo/akhq, docker-compose.yml: broker 0, with twelve partitions and gzip for the topics that clients create.
export KAFKA_BROKER_ID=0 KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181 KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:9092
export KAFKA_NUM_PARTITIONS=12 KAFKA_COMPRESSION_TYPE=gzip KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE=false
start
has_no_warning
echo '{"index": 0}' | kafka-console-producer --bootstrap-server PLAINTEXT://kafka:9092 --topic json
kafka-topics --bootstrap-server kafka:9092 --describe | prints 'PartitionCount: 12' compression.type=gzip 'Leader: 0'
