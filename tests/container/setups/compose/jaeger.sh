# jaegertracing/jaeger, docker-compose/kafka/v3/docker-compose.yml:
# a cluster id that is no UUID, data on a volume, and kafka-topics.sh by its path as the health check.
kraft
export CLUSTER_ID=test_kafka_cluster_id KAFKA_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9093
export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092
start /__cacert_entrypoint.sh /etc/kafka/docker/run
has_no_warning
/opt/kafka/bin/kafka-topics.sh --list --bootstrap-server localhost:9092
stop
# The volume outlives a change of the id.
CLUSTER_ID=another start
logs 'keeps its own cluster id, test_kafka_cluster_id'
