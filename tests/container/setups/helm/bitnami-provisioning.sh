# bitnami/charts, bitnami/kafka/templates/provisioning/job.yaml: it waits for the port, builds a client's properties
# with that image's shell functions, and creates topics. The broker here takes its user from the image's variables.
export KAFKA_CFG_LISTENERS=CLIENT://:9092 KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=CLIENT:SASL_PLAINTEXT
export KAFKA_CLIENT_USERS=user1 KAFKA_CLIENT_PASSWORDS=sesame KAFKA_OPTS=-Djava.security.auth.login.config=/absent.conf
start
logs 'JAAS file is ignored'
wait-for-port --host=kafka --state=inuse --timeout=120 9092
. /opt/bitnami/scripts/libkafka.sh
is_empty_value ''
kafka_common_conf_set client.properties security.protocol SASL_PLAINTEXT
kafka_common_conf_set client.properties sasl.mechanism SCRAM-SHA-256
kafka_common_conf_set client.properties sasl.jaas.config \
  'org.apache.kafka.common.security.scram.ScramLoginModule required username="user1" password="sesame";'
/opt/bitnami/kafka/bin/kafka-topics.sh --create --if-not-exists --bootstrap-server kafka:9092 --replication-factor 3 \
  --partitions 2 --config flush.messages=1 --command-config client.properties --topic orders | prints Created
