# tulios/kafkajs, docker-compose.2_4.yml and scripts/createScramCredentials.sh:
# six listeners that only the advertised list gives, JKS stores, a JAAS file under /opt/kafka, and a user through ZooKeeper.
cp /stores/*.jks /etc/kafka/secrets
echo store-secret >/etc/kafka/secrets/creds
plain_users /opt/kafka/config/server-jaas.conf 'user_test="testtest"'
export KAFKA_BROKER_ID=0 KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181 KAFKA_OPTS=-Djava.security.auth.login.config=/opt/kafka/config/server-jaas.conf
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT,SSL:SSL,SSL_HOST:SSL,SASL_SSL:SASL_SSL,SASL_SSL_HOST:SASL_SSL
export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka1:29092,PLAINTEXT_HOST://localhost:9092,SSL://kafka1:29093
KAFKA_ADVERTISED_LISTENERS+=,SSL_HOST://localhost:9093,SASL_SSL://kafka1:29094,SASL_SSL_HOST://localhost:9094
export KAFKA_SSL_KEYSTORE_FILENAME=kafka.jks KAFKA_SSL_TRUSTSTORE_FILENAME=trust.jks KAFKA_SSL_{KEY,KEYSTORE,TRUSTSTORE}_CREDENTIALS=creds
export KAFKA_SASL_ENABLED_MECHANISMS=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
start
has_no_warning
/opt/kafka/bin/kafka-configs.sh --zookeeper zk:2181 --alter --entity-type users --entity-name testscram \
  --add-config 'SCRAM-SHA-256=[iterations=8192,password=test256],SCRAM-SHA-512=[password=test512]'
kafka-topics --bootstrap-server localhost:9094 --command-config "$(login SCRAM-SHA-256 testscram test256 SASL_SSL)" --list
