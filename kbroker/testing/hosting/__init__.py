"""The parts of a `Host`, which keep a broker alive inside a test's process, whatever else the test does there."""
