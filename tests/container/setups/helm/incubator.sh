# helm/charts, incubator/kafka/templates/configmap-config.yaml: a job that brings topics into line, with --force on everything.
start
cd /usr/bin
zk=(--zookeeper release-zookeeper:2181)
kafka-topics "${zk[@]}" --create --if-not-exists --force --topic logs --partitions 1 --replication-factor 3 --config segment.ms=60000
kafka-topics "${zk[@]}" --alter --force --topic logs --partitions 2
topic=("${zk[@]}" --entity-type topics --entity-name logs)
kafka-configs "${topic[@]}" --alter --force --delete-config segment.ms,retention.bytes --add-config 'cleanup.policy=[compact,delete],retention.ms=1000'
kafka-configs "${topic[@]}" --describe | tee /tmp/described | prints '  cleanup.policy=compact,delete ' '  retention.ms=1000 '
fails grep segment.ms /tmp/described
