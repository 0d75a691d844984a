# What the cases beside this file share. Each is written here after the facts of its source, which its first lines name.
# A case runs in one container, so the commands of an init container run next to the broker.
set -Eeuo pipefail
log=/tmp/broker.log
trap 'echo "failed at line $LINENO: $BASH_COMMAND"; cat $log' ERR

# start [COMMAND...]: the container's command, or the image's. Returns once the image's health check passes.
start() {
  [ $# -gt 0 ] || set -- kbroker serve --kafka-env
  : >$log
  "$@" >>$log 2>&1 &
  broker=$!
  logs 'Press Ctrl-C'
  /opt/kbroker/container/healthcheck
}

stop() {
  kill $broker
  wait $broker
}

# logs TEXT: waits for it.
logs() {
  until grep -qsF -- "$1" $log; do
    kill -0 $broker
    sleep 0.02
  done
}

# The ZooKeeper that many of them name is not there.
has_no_warning() {
  fails grep -P 'warning: (?!.*ZooKeeper)' $log
}

# COMMAND | prints TEXT...: each is somewhere in its output.
prints() {
  local output text
  output=$(cat)
  for text; do
    [[ $output == *"$text"* ]] || { echo "expected '$text' in: $output"; return 1; }
  done
}

# fails COMMAND...: its errors go to standard output.
fails() {
  if "$@" 2>&1; then return 1; fi
}

# login MECHANISM USER PASSWORD [PROTOCOL]: prints the name of a client's properties file.
login() {
  local file module=scram.ScramLoginModule
  [ "$1" != PLAIN ] || module=plain.PlainLoginModule
  printf '%s\n' "security.protocol=${4:-SASL_PLAINTEXT}" "sasl.mechanism=$1" ssl.truststore.location=/stores/ca.pem \
    "sasl.jaas.config=org.apache.kafka.common.security.$module required username=\"$2\" password=\"$3\";" >"${file:=$(mktemp)}"
  echo "$file"
}

# plain_users FILE OPTIONS: writes a JAAS file.
plain_users() {
  mkdir -p "${1%/*}"
  echo "KafkaServer { org.apache.kafka.common.security.plain.PlainLoginModule required $2; };" >"$1"
}

# kraft [PREFIX]: the variables of one node that is its own controller, on port 9093.
kraft() {
  local prefix=${1:-KAFKA}
  export ${prefix}_NODE_ID=1 ${prefix}_PROCESS_ROLES=broker,controller ${prefix}_CONTROLLER_LISTENER_NAMES=CONTROLLER \
    ${prefix}_CONTROLLER_QUORUM_VOTERS=1@localhost:9093
}
