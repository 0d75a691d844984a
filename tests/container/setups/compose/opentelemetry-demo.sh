# open-telemetry/opentelemetry-demo, src/kafka/Dockerfile: a Java agent, and settings for the metadata log.
kraft
export KAFKA_LISTENERS=PLAINTEXT://0.0.0.0:9092,CONTROLLER://0.0.0.0:9093 KAFKA_CONTROLLER_QUORUM_VOTERS=1@0.0.0.0:9093
export KAFKA_METADATA_LOG_SEGMENT_MS=15000 KAFKA_METADATA_MAX_RETENTION_MS=60000
export KAFKA_METADATA_LOG_MAX_RECORD_BYTES_BETWEEN_SNAPSHOTS=2800 CLUSTER_ID=ckjPoprWQzOf0-FuNkGfFQ
export KAFKA_OPTS='-javaagent:/tmp/opentelemetry-javaagent.jar -Dotel.jmx.target.system=kafka-broker'
start
has_no_warning
kafka-metadata-quorum.sh --bootstrap-server kafka:9092 describe --status | prints $CLUSTER_ID 'LeaderId:               1'
