from experiments.cli.output import print_table


def command() -> None:
    """The protocols, experiments, paths, middleboxes and CPU profiles."""
    from experiments.harness.listing import listing  # which imports every protocol

    for kind, entries in listing().items():
        print_table([kind, ""], entries.items(), text=(0, 1))
        print()
