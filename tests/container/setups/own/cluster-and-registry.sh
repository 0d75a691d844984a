# A cluster with the registry on, and every kind of tool given a list whose first address is down.
export KBROKER_BROKERS=3 KBROKER_REGISTRY_PORT=8081
start /etc/kafka/docker/run
logs 'Kafka Server started'
list=localhost:1,localhost:9093
cub kafka-ready -b $list 3 30
fails cub kafka-ready -b $list 4 30 | prints KBROKER_BROKERS=4
fails kafka-topics --bootstrap-server $list --create --topic t --replication-factor 4 | prints 'only 3 brokers'
echo '"string"' >value.avsc
kbroker schemas register t-value value.avsc -b $list
echo '"hello"' | kbroker produce t --subject t-value -b $list
kafka-console-consumer --bootstrap-server $list --topic t --group g --from-beginning --max-messages 1 | tr -d '\0' | prints hello
kafka-consumer-groups --bootstrap-server $list --describe --group g | tr -s ' ' | prints 'g t 0 1 1 0'
