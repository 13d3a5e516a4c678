"""The entry point of a recipe that is run as a script."""

import sys

from cdrec.runs.recipe import Recipe


def main(module_name: str) -> None:
    """The last line of a recipe: `main(__name__)`."""
    from cdrec.cli.train import recipe_command

    recipe_command(Recipe.from_module(sys.modules[module_name]))()
