"""`python -m kbroker` is the `kbroker` command."""

from kbroker.cli import main

if __name__ == "__main__":
    main(prog_name="kbroker")
