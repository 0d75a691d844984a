# kafka4beam/brod, scripts/setup-test-env.sh: it is ready when --list prints nothing on either stream. Then come a topic
# with two replicas, a group that does not exist, and a SCRAM user.
export KBROKER_BROKERS=2 KAFKA_LISTENERS=PLAINTEXT://:9092,SASL_PLAINTEXT://:9192 KAFKA_SASL_ENABLED_MECHANISMS=SCRAM-SHA-256
start
server=(--bootstrap-server 127.0.0.1:9092)
[ "$(kafka-topics.sh "${server[@]}" --list 2>&1)" = '' ]
kafka-topics.sh "${server[@]}" --create --partitions 3 --replication-factor 2 --topic brod_txn_SUITE_1 --config min.insync.replicas=1
kafka-consumer-groups.sh "${server[@]}" --new-consumer --group test-group --describe
kafka-configs.sh "${server[@]}" --alter --add-config 'SCRAM-SHA-256=[iterations=8192,password=ecila]' --entity-type users --entity-name alice
kafka-topics.sh --bootstrap-server localhost:9193 --command-config "$(login SCRAM-SHA-256 alice ecila)" --describe |
  prints 'ReplicationFactor: 2'
