"""A small blocking client over the project's own messages, for the command line. Not a public interface."""
