"""The `cdrec` command. Each subcommand imports what it needs when it runs, so that start-up stays quick."""

import click

from cdrec import __version__
from cdrec.cli.advise import advise
from cdrec.cli.compare import compare
from cdrec.cli.data import audit, download, inspect
from cdrec.cli.prepare import prepare
from cdrec.cli.recommend import export, recommend
from cdrec.cli.runs import evaluate, train
from cdrec.cli.setup import demo, doctor
from cdrec.cli.study import study
from cdrec.cli.tune import tune
from cdrec.cli.update import update


@click.group(
    commands=[
        advise,
        download,
        inspect,
        prepare,
        audit,
        train,
        tune,
        evaluate,
        compare,
        study,
        recommend,
        update,
        export,
        demo,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__)
def main() -> None:
    """Cross-domain recommendation: prepare a dataset, train models, compare them, and recommend.

    `cdrec advise` goes from your files to a decision and a model in one command.
    To see the whole job on synthetic data, run `cdrec demo`.
    """
