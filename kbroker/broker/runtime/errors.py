class StartupError(Exception):
    """The broker cannot start. The message tells a person why, and what to do."""
