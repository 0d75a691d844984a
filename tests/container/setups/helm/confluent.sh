# confluentinc/cp-helm-charts, charts/cp-kafka/templates/statefulset.yaml and tests/canary-pod.yaml:
# sh takes the id from the pod's name, the data is under /opt/kafka, and a canary goes through with --timeout-ms.
export POD=release-cp-kafka-2 KAFKA_LOG_DIRS=/opt/kafka/data/logs KAFKA_HEAP_OPTS='-Xms512M -Xmx512M' KAFKA_JMX_PORT=5555
export KAFKA_PORT=tcp://10.0.0.1:9092 KAFKA_SERVICE_HOST=10.0.0.1
start sh -ec 'export KAFKA_BROKER_ID=${POD##*-} KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://127.0.0.1:9092; exec /etc/confluent/docker/run'
has_no_warning
logs '[KafkaServer id=2] started'
kafka-topics --zookeeper release-cp-zookeeper-headless:2181 --topic canary --create --partitions 1 --replication-factor 1 --if-not-exists
date -u | tee message | kafka-console-producer --broker-list kafka:9092 --topic canary
kafka-console-consumer --bootstrap-server kafka:9092 --topic canary --from-beginning --timeout-ms 2000 --max-messages 1 |
  prints "$(cat message)"
