"""A recipe as a command. `python recipes/sgl.py` and `cdrec train sgl` are both this."""

from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import click

from cdrec.cli.options import data_option, device_option, given_options, kernel_option
from cdrec.cli.terminal import Command, note
from cdrec.errors import WriteError
from cdrec.folders import is_resumable
from cdrec.runs.recipe import Recipe
from cdrec.runs.sources import USE_CONTENT, USE_SOURCE, with_source_choice
from cdrec.spelling import flag_of
from cdrec.training.settings import Option, Setting


def recipe_command(recipe: Recipe) -> click.Command:
    @click.command(recipe.name, cls=Command, help=recipe.description, context_settings={"show_default": True})
    @data_option
    @click.option(
        "--out",
        required=True,
        type=click.Path(path_type=Path),
        help="A folder for the run. The same command resumes in it.",
    )
    @click.option("--seed", default=0, type=click.IntRange(0), help="Seed of the weights and of sampling.")
    @device_option
    @click.option("--refit", is_flag=True, help="Train again with the validation data, for the epochs that it chose.")
    @click.option("--final", is_flag=True, help="Likewise with all the data, for use. There are no test metrics then.")
    @click.option("--sources", metavar="NAME[,NAME]", multiple=True, help="Read only these sources.  [default: all]")
    def command(
        data: Path, out: Path, seed: int, device: str, refit: bool, final: bool, sources: list[str], **values: Any
    ) -> None:
        from cdrec.cli.show_run import print_run
        from cdrec.runs.execute import train_run

        settings, chosen = with_source_choice(recipe.settings, given_options(values), sources or None)
        try:
            run = train_run(
                recipe, recipe.settings(**settings), data, out, seed, device, refit, final=final, sources=chosen
            )
        except KeyboardInterrupt, WriteError:
            if is_resumable(out):
                note(f"\nThe progress so far is kept in {out}. The same command resumes.")
            raise
        print_run(run)
        note(f"Wrote {out}")

    command.params += setting_options(recipe)
    switches = {USE_CONTENT: "This model reads no content.", USE_SOURCE: "Read the sources, or the target alone."}
    common = [_option(Setting(name, bool | None, Option(text), None)) for name, text in switches.items()]
    own = {each.name for each in command.params}
    command.params += [each for each in (kernel_option(), *common) if each.name not in own]
    return command


def setting_options(recipe: Recipe) -> list[click.Option]:
    return [_option(setting) for setting in recipe.settings.describe()]


def as_arguments(settings: dict[str, Any]) -> list[str]:
    """The options that give these settings."""
    arguments = []
    for name, value in settings.items():
        if isinstance(value, bool):
            arguments.append(flag_of(name if value else f"no_{name}"))
        elif value is not None:
            arguments += [flag_of(name), ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)]
    return arguments


def _option(setting: Setting) -> click.Option:
    flag = flag_of(setting.name)
    kind = setting.kind
    default = setting.default
    extras: dict[str, Any] = {}
    if kind in (bool, bool | None):
        kind = bool
        flag += f"/--no-{flag[2:]}"
    elif get_origin(kind) is Literal:
        kind = click.Choice(get_args(kind), case_sensitive=False)
    elif get_origin(kind) is tuple:
        kind = _whole_numbers
        default = ",".join(map(str, default))
        extras = {"metavar": "N,N,..."}
    elif isinstance(kind, UnionType):
        kind = get_args(kind)[0]
    return click.Option([flag], type=kind, default=default, help=setting.option.help, **extras)


def _whole_numbers(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in text.split(","))
