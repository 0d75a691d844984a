# testcontainers/testcontainers-node, packages/modules/kafka/src/kafka-container.ts, with a SASL_SSL listener that comes
# first. Without ZooKeeper it adds its user to the configure script, and with ZooKeeper it runs kafka-configs afterwards.
export KAFKA_BROKER_ID=1 CLUSTER_ID=4L6g3nShT-eMCtK--X86sw KAFKA_LISTENERS=SECURE://0.0.0.0:9096,PLAINTEXT://0.0.0.0:9093
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL KAFKA_SASL_ENABLED_MECHANISMS=SCRAM-SHA-512
export KAFKA_SSL_KEYSTORE_{LOCATION=/stores/kafka.p12,PASSWORD=store-secret,TYPE=PKCS12} KAFKA_SSL_PROTOCOL=TLSv1.2
echo "kafka-storage format --ignore-formatted -t $CLUSTER_ID -c /etc/kafka/kafka.properties" \
  '--add-scram "SCRAM-SHA-512=[name=shop,password=sesame]"' >>/etc/confluent/docker/configure
jaas='KAFKA_LISTENER_NAME_SECURE_SCRAM-SHA-512_SASL_JAAS_CONFIG=org.apache.kafka.common.security.scram.ScramLoginModule required;'
start env "$jaas" /etc/confluent/docker/run
has_no_warning
list=(kafka-topics --bootstrap-server localhost:9096 --list --command-config)
"${list[@]}" "$(login SCRAM-SHA-512 shop sesame SASL_SSL)"
fails grep -r sesame /var/lib/kafka/data
kafka-configs --alter --zookeeper localhost:2181 --entity-type users --entity-name shop --add-config 'SCRAM-SHA-512=[password=changed]'
stop
start env "$jaas" /etc/confluent/docker/run
"${list[@]}" "$(login SCRAM-SHA-512 shop changed SASL_SSL)"
