# apache/airflow, scripts/ci/docker-compose/integration-kafka.yml and kafka/update_run.sh:
# lists that YAML has folded, listeners bound to a host name, and a script that edits Confluent's before it runs them.
kraft
export KAFKA_BROKER_ID=1 KAFKA_JMX_PORT=9101 KAFKA_LOG_DIRS=/tmp/kraft-combined-logs
export KAFKA_LISTENERS=$'PLAINTEXT://broker:29092, CONTROLLER://broker:9093, PLAINTEXT_HOST://0.0.0.0:9092\n'
export KAFKA_ADVERTISED_LISTENERS=$'PLAINTEXT://broker:29092, PLAINTEXT_HOST://localhost:9092\n'
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=$'CONTROLLER:PLAINTEXT, PLAINTEXT:PLAINTEXT, PLAINTEXT_HOST:PLAINTEXT\n'
sed -i /ZOOKEEPER/d /etc/confluent/docker/{configure,ensure}
id=$(kafka-storage random-uuid)
echo "kafka-storage format --ignore-formatted --cluster-id=$id -c /etc/kafka/kafka.properties" >>/etc/confluent/docker/ensure
start /etc/confluent/docker/run
has_no_warning
kafka-cluster cluster-id -b broker:29092 | prints "Cluster ID: $id"
stop
start /etc/confluent/docker/run
logs 'already formatted'
