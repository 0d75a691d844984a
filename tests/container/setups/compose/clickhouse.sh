# ClickHouse/ClickHouse, tests/integration/compose/docker_compose_kafka.yml:
# only advertised listeners, with names of their own, and the old host name beside them.
export KAFKA_BROKER_ID=1 KAFKA_ZOOKEEPER_CONNECT=kafka_zookeeper:2181 KAFKA_ADVERTISED_HOST_NAME=kafka1
export KAFKA_ADVERTISED_LISTENERS=INSIDE://localhost:30001,OUTSIDE://kafka1:19092 KAFKA_INTER_BROKER_LISTENER_NAME=INSIDE
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT KAFKA_LOG4J_LOGGERS=kafka.controller=INFO
start
has_no_warning
kafka-broker-api-versions --bootstrap-server localhost:30001 | prints 'localhost:30001 (id: 1 '
kafka-broker-api-versions --bootstrap-server localhost:19092 | prints 'kafka1:19092 (id: 1 '
