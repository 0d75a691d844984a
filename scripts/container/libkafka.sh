# The two functions that the provisioning job of bitnami's Helm chart takes from that image.

is_empty_value() {
  [ -z "${1:-}" ]
}

# FILE KEY VALUE. In a properties file, the last line for a key wins.
kafka_common_conf_set() {
  printf '%s=%s\n' "$2" "$3" >>"$1"
}
