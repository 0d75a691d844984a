# apache/kafka, docker/examples/docker-compose-files/single-node/ssl/docker-compose.yml:
# JKS stores among the secrets, a hyphen in a listener's name, and client certificates.
kraft
cp /stores/*.jks /etc/kafka/secrets
echo store-secret >/etc/kafka/secrets/creds
export KAFKA_LISTENERS=SSL://:9095,CONTROLLER://:9093,SSL-INTERNAL://:19093
export KAFKA_ADVERTISED_LISTENERS=SSL://localhost:9095,SSL-INTERNAL://broker:19093
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=SSL:SSL,CONTROLLER:PLAINTEXT,SSL-INTERNAL:SSL
export KAFKA_SSL_KEYSTORE_FILENAME=kafka.jks KAFKA_SSL_TRUSTSTORE_FILENAME=trust.jks KAFKA_SSL_{KEY,KEYSTORE,TRUSTSTORE}_CREDENTIALS=creds
export KAFKA_SSL_CLIENT_AUTH=required KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM=
start
has_no_warning
printf '%s\n' security.protocol=SSL ssl.truststore.location=/stores/trust.jks >client.properties
fails kafka-topics.sh --bootstrap-server localhost:19093 --command-config client.properties --list | prints certificate
printf '%s\n' ssl.keystore.location=/stores/kafka.jks ssl.keystore.password=store-secret >>client.properties
kafka-topics.sh --bootstrap-server localhost:9095 --command-config client.properties --create --topic t | prints Created
