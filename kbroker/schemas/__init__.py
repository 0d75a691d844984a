"""The Schema Registry's rules, formats and message coding, with no server. Nothing here is imported at start-up.

`state.RegistryState` is the `_schemas` topic, replayed. `queries` read it. The commands in `registration`, `deletion`
and `settings` change nothing: each returns a `Step`, whose records the shell stores and applies before it runs the next
command. Whatever parses a schema goes through `work.Work`, so that the shell can do it on another thread.
"""
