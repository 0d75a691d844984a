"""The `kbroker` command, and `python -m kbroker`."""

import gc


def run() -> None:
    gc.disable()  # until the command is loaded: loading makes many objects and no garbage
    from kbroker.cli import main

    main(prog_name="kbroker")


if __name__ == "__main__":
    run()
