# platformatic/kafka, docker-compose.yml: a JAAS line for each mechanism, with ___ for a hyphen, an expected audience beside
# unsigned tokens, and a health check from /usr/bin.
kraft
module=org.apache.kafka.common.security
export KAFKA_LISTENERS=SASL://:9092,DOCKER://:19092,CONTROLLER://:9093 KAFKA_CONNECTIONS_MAX_REAUTH_MS=5000
export KAFKA_ADVERTISED_LISTENERS=SASL://localhost:9002,DOCKER://broker-sasl:19092
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=SASL:SASL_PLAINTEXT,DOCKER:PLAINTEXT,CONTROLLER:PLAINTEXT
export KAFKA_SASL_ENABLED_MECHANISMS=PLAIN,OAUTHBEARER,SCRAM-SHA-256,SCRAM-SHA-512
export KAFKA_LISTENER_NAME_SASL_PLAIN_SASL_JAAS_CONFIG="$module.plain.PlainLoginModule required user_admin=\"admin\";"
export KAFKA_LISTENER_NAME_SASL_SCRAM___SHA___{256,512}_SASL_JAAS_CONFIG="$module.scram.ScramLoginModule required;"
export KAFKA_LISTENER_NAME_SASL_OAUTHBEARER_SASL_JAAS_CONFIG="$module.oauthbearer.OAuthBearerLoginModule required;"
export KAFKA_SASL_OAUTHBEARER_EXPECTED_{ISSUER=kafka,AUDIENCE=users,SCOPE=test} KAFKA_SUPER_USERS=User:admin
export KAFKA_OPTS=-Djava.security.auth.login.config=/etc/kafka/jaas.conf
start
logs 'expected.audience is ignored'
/usr/bin/kafka-broker-api-versions --bootstrap-server localhost:19092 | prints 'broker-sasl:19092 (id: 1 '
kafka-topics --bootstrap-server localhost:9092 --command-config "$(login PLAIN admin admin)" --list
