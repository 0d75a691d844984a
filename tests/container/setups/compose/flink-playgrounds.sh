# apache/flink-playgrounds, operations-playground/docker-compose.yaml:
# wurstmeister's image with no advertised hosts, and a blank in its list of topics.
export KAFKA_LISTENERS=INSIDE://:9092,OUTSIDE://:9094 KAFKA_ADVERTISED_LISTENERS=INSIDE://:9092,OUTSIDE://:9094
export KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT KAFKA_CREATE_TOPICS='input:2:1, output:2:1'
start
has_no_warning
kafka-run-class.sh kafka.tools.GetOffsetShell --broker-list kafka:9094 | prints $'input:0:0\ninput:1:0\noutput:0:0\noutput:1:0'
