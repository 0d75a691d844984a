# vectordotdev/vector, scripts/integration/kafka/compose.yaml: one PKCS12 file as both stores, and SASL beside TLS.
cp /stores/kafka.p12 /etc/kafka/secrets
echo store-secret >/etc/kafka/secrets/kafka.pass
plain_users /etc/kafka/kafka_server_jaas.conf 'user_admin="admin"'
export KAFKA_LISTENERS=PLAINTEXT://:9091,SSL://:9092,SASL_PLAINTEXT://:9093 KAFKA_SASL_ENABLED_MECHANISMS=PLAIN
export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:9091,SSL://kafka:9092,SASL_PLAINTEXT://kafka:9093
export KAFKA_SSL_{KEYSTORE,TRUSTSTORE}_{TYPE=PKCS12,FILENAME=kafka.p12} KAFKA_SSL_{KEY,KEYSTORE,TRUSTSTORE}_CREDENTIALS=kafka.pass
export KAFKA_SSL_CLIENT_AUTH=required KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM=none ZOOKEEPER_SASL_ENABLED=false
export KAFKA_OPTS=-Djava.security.auth.login.config=/etc/kafka/kafka_server_jaas.conf
start
has_no_warning
printf '%s\n' security.protocol=SSL ssl.{key,trust}store.{location=/stores/kafka.p12,password=store-secret} >tls.properties
kafka-topics --bootstrap-server localhost:9092 --command-config tls.properties --create --topic logs
kafka-topics --bootstrap-server localhost:9093 --command-config "$(login PLAIN admin admin)" --list | prints logs
