"""Appears in ZooKeeper as a Kafka broker does. kazoo is imported only when `zookeeper.connect` is set."""
