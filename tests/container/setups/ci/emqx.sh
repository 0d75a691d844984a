# emqx/emqx, .ci/docker-compose-file/kafka/kafka-entrypoint.sh, without its Kerberos: wurstmeister's start script in the
# background, both SCRAM mechanisms in one command, and that image's script for topics run again with another list.
export KAFKA_LISTENERS=PLAINTEXT://:9092,SASL_PLAINTEXT://:9093 KAFKA_SASL_ENABLED_MECHANISMS=SCRAM-SHA-256,SCRAM-SHA-512
start start-kafka.sh
printf '' >>/dev/tcp/localhost/9093
kafka-configs.sh --bootstrap-server localhost:9092 --alter --entity-type users --entity-name emqxuser \
  --add-config 'SCRAM-SHA-256=[iterations=8192,password=one],SCRAM-SHA-512=[password=two]'
KAFKA_CREATE_TOPICS='one:1:1,two:2:1:compact --config=segment.ms=60000' KAFKA_PORT=9092 create-topics.sh
kafka-topics.sh --bootstrap-server localhost:9093 --command-config "$(login SCRAM-SHA-512 emqxuser two)" --describe |
  prints 'Topic: one' 'PartitionCount: 2' cleanup.policy=compact segment.ms=60000
