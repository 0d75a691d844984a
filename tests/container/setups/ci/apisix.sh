# apache/apisix, ci/pod/kafka/kafka-server/env/common.env and ci/init-last-test-service.sh:
# bitnami's image with only an advertised address, and its tools by their paths, through ZooKeeper.
export ALLOW_PLAINTEXT_LISTENER=yes KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://127.0.0.1:9092
start /opt/bitnami/scripts/kafka/entrypoint.sh /opt/bitnami/scripts/kafka/run.sh
has_no_warning
bin=/opt/bitnami/kafka/bin
$bin/kafka-topics.sh --create --zookeeper zookeeper-server1:2181 --replication-factor 1 --partitions 1 --topic test-consumer
echo testmsg1 | $bin/kafka-console-producer.sh --bootstrap-server 127.0.0.1:9092 --topic test-consumer
$bin/kafka-get-offsets.sh --bootstrap-server 127.0.0.1:9092 | prints test-consumer:0:1
