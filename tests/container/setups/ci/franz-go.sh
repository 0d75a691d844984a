# twmb/franz-go, .github/workflows/lint-and-test.yml: a service of GitHub Actions, with the new group protocol named.
kraft
export CLUSTER_ID=MkU3OEVBNTcwNTJENDM1Tk KAFKA_PROCESS_ROLES=controller,broker KAFKA_CONTROLLER_QUORUM_VOTERS=1@127.0.0.1:9093
export KAFKA_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9093 KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:9092
export KAFKA_GROUP_COORDINATOR_REBALANCE_PROTOCOLS=classic,consumer GITHUB_ACTIONS=true CI=true
start
has_no_warning
kafka-broker-api-versions.sh --bootstrap-server kafka:9092 | prints 'kafka:9092 (id: 1 ' 'ConsumerGroupHeartbeat(68)'
