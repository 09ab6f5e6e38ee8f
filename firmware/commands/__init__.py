"""The subcommands. They use argparse, because typer is not installed on the board."""
