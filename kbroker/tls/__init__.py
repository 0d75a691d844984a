"""Keys and certificates, for the broker's listeners and for the commands. Imported only when TLS is in use."""
