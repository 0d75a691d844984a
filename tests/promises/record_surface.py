"""Lists the public surface of the installed kbroker in `released/`. Run it on the commit that is being released."""

from kbroker import __version__
from tests.promises.surface import RELEASED, current_surface


def main():
    surface = current_surface()
    typed = {line.rpartition(": ")[0] for line in surface}
    with open(RELEASED / f"{__version__}.txt", "x") as listing:
        listing.writelines(f"{line}\n" for line in surface if line not in typed)


if __name__ == "__main__":
    main()
