# segmentio/kafka-go, docker_compose_versions/docker-compose-370.yml: its entry point writes a JAAS file into bitnami's
# folder, adds a SCRAM user through ZooKeeper before there is a broker, and then runs that image's scripts.
export KAFKA_CFG_BROKER_ID=1 KAFKA_CFG_ZOOKEEPER_CONNECT=zookeeper:2181 KAFKA_CFG_ADVERTISED_HOST_NAME=localhost
export KAFKA_CFG_ADVERTISED_PORT=9092 KAFKA_CFG_LISTENERS=PLAINTEXT://:9092,SASL_PLAINTEXT://:9093
export KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092,SASL_PLAINTEXT://localhost:9093
export KAFKA_CFG_AUTHORIZER_CLASS_NAME=kafka.security.authorizer.AclAuthorizer KAFKA_CFG_ALLOW_EVERYONE_IF_NO_ACL_FOUND=true
export KAFKA_OPTS=-Djava.security.auth.login.config=/opt/bitnami/kafka/config/kafka_jaas.conf
plain_users /opt/bitnami/kafka/config/kafka_jaas.conf 'user_adminplain="admin-secret"'
/opt/bitnami/kafka/bin/kafka-configs.sh --zookeeper zookeeper:2181 --alter --entity-type users --entity-name adminscram \
  --add-config 'SCRAM-SHA-256=[password=secret-256],SCRAM-SHA-512=[password=secret-512]'
start /entrypoint.sh /run.sh
has_no_warning
list=(kafka-topics.sh --bootstrap-server localhost:9093 --list --command-config)
"${list[@]}" "$(login SCRAM-SHA-512 adminscram secret-512)"
"${list[@]}" "$(login PLAIN adminplain admin-secret)"
fails "${list[@]}" "$(login PLAIN user bitnami)" | prints 'refused the login'
