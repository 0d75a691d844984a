# Kafka's own way to start: format with a properties file, then kafka-server-start. A client's login is in KAFKA_OPTS.
config=/opt/kafka/config/kraft/server.properties
printf '%s\n' listeners=SASL_PLAINTEXT://:9092 sasl.enabled.mechanisms=SCRAM-SHA-256 log.dirs=/data/kafka >>$config
format=(kafka-storage.sh format --standalone -t "$(kafka-storage.sh random-uuid)" --conf $config)
fails "${format[@]}" -S 'SCRAM-SHA-256=[name=shop]' | prints 'a password'
"${format[@]}" -S 'SCRAM-SHA-256=[name="shop",iterations=8192,password="open sesame"]'
kafka-server-start.sh -daemon $config --override num.partitions=2
echo 'KafkaClient { org.apache.kafka.common.security.scram.ScramLoginModule required username=shop password="open sesame"; };' >jaas.conf
printf '%s\n' security.protocol=SASL_PLAINTEXT sasl.mechanism=SCRAM-SHA-256 >client.properties
KAFKA_OPTS=-Djava.security.auth.login.config=jaas.conf kafka-configs.sh --bootstrap-server localhost:9092 \
  --command-config client.properties --describe --broker 1 --all | prints '  num.partitions=2 '
"${format[@]}" -S 'SCRAM-SHA-256=[name=late,password=x]' 2>&1 | prints 'already formatted'
