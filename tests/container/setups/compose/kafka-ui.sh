# provectus/kafka-ui, documentation/compose/kafka-ui-sasl.yaml:
# a JAAS file, the ZooKeeper authorizer, and a controller's listener in a set-up that has no controller.
plain_users /etc/kafka/jaas/kafka_server.conf 'user_admin="admin-secret" user_reader="r"'
export KAFKA_OPTS=-Djava.security.auth.login.config=/etc/kafka/jaas/kafka_server.conf KAFKA_SASL_ENABLED_MECHANISMS=PLAIN
export KAFKA_BROKER_ID=1 KAFKA_NODE_ID=1 KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181 KAFKA_CONTROLLER_QUORUM_VOTERS=1@kafka:29093
export KAFKA_LISTENERS=SASL_PLAINTEXT://kafka:29092,CONTROLLER://kafka:29093,PLAINTEXT_HOST://0.0.0.0:9092
export KAFKA_ADVERTISED_LISTENERS=SASL_PLAINTEXT://kafka:29092,PLAINTEXT_HOST://localhost:9092
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
export KAFKA_AUTHORIZER_CLASS_NAME=kafka.security.authorizer.AclAuthorizer KAFKA_SUPER_USERS=User:admin
export KAFKA_SECURITY_PROTOCOL=SASL_PLAINTEXT
start
server=(--bootstrap-server kafka:29092)
reader=$(login PLAIN reader r)
fails kafka-console-producer "${server[@]}" --producer.config "$reader" --topic t <<<denied | prints AUTHORIZATION
kafka-acls "${server[@]}" --command-config "$(login PLAIN admin admin-secret)" \
  --add --allow-principal User:reader --producer --consumer --topic t --group g
kafka-console-producer "${server[@]}" --producer.config "$reader" --topic t <<<allowed
kafka-console-consumer "${server[@]}" --consumer.config "$reader" --topic t --group g --from-beginning --max-messages 1 |
  prints allowed
