from experiments.cli.output import print_table
from experiments.harness.listing import listing


def command() -> None:
    """The protocols, experiments, paths, middleboxes and CPU profiles."""
    for kind, entries in listing().items():
        print_table([kind, ""], entries.items(), text=(0, 1))
        print()
