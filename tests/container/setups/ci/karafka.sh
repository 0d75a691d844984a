# karafka/karafka, docker-compose.yml: KRaft with broker.id and no node.id, and a variable of bitnami's on Confluent's image.
export CLUSTER_ID=kafka-docker-cluster-1 KAFKA_BROKER_ID=1 KAFKA_PROCESS_ROLES=broker,controller ALLOW_PLAINTEXT_LISTENER=yes
export KAFKA_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9093 KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER
export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://127.0.0.1:9092 KAFKA_CONTROLLER_QUORUM_VOTERS=1@127.0.0.1:9093
start
has_no_warning
fails grep 'STANDS ALONE' $log
kafka-cluster cluster-id --bootstrap-server 127.0.0.1:9092 | prints kafka-docker-cluster-1
