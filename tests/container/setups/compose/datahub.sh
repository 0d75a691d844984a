# datahub-project/datahub, docker/kafka-setup/kafka-setup.sh:
# one properties file for cub and every tool, topics created side by side, and kafka-configs.sh on _schemas.
export KAFKA_CREATE_TOPICS=_schemas:1:1
start
printf '%s\n' bootstrap.servers=broker:9092 security.protocol=PLAINTEXT >connection.properties
cub kafka-ready -c connection.properties -b broker:9092 1 180
common=(--command-config connection.properties --bootstrap-server broker:9092)
kafka-topics.sh --create --if-not-exists "${common[@]}" --config retention.ms=-1 --topic DataHubUpgradeHistory_v1 &
creator=$!
kafka-topics.sh --create --if-not-exists "${common[@]}" --config retention.ms=-1 --topic DataHubUpgradeHistory_v1
wait $creator
kafka-configs.sh "${common[@]}" --entity-type topics --entity-name _schemas --alter --add-config cleanup.policy=compact
kafka-configs.sh "${common[@]}" --entity-type topics --describe | prints '  retention.ms=-1 ' '  cleanup.policy=compact '
