# getsentry/self-hosted, install/create-kafka-topics.sh: it creates each topic that the list lacks, with no counts.
start
list() { kafka-topics --list --bootstrap-server kafka:9092 2>/dev/null; }
kafka-topics --create --topic ingest-events --bootstrap-server kafka:9092
existing=$(list)
for topic in ingest-events profiles; do
  grep -qE "(^| )$topic( |$)" <<<"$existing" || kafka-topics --create --topic $topic --bootstrap-server kafka:9092
done
[ "$(list)" = $'ingest-events\nprofiles' ]
