"""`kbroker copy`: its options, and its run. The copying itself is in `kbroker.copying`."""
