"""The entry point of a recipe that is run as a script."""

import sys

from cdrec.runs.recipe import Recipe


def main(module_name: str) -> None:
    """Run a recipe's file as a command. `main(__name__)` is a recipe's last line."""
    from cdrec.cli.train import recipe_command

    recipe_command(Recipe.from_module(sys.modules[module_name]))()
