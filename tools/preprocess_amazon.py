"""`cdrec prepare` as a script."""

from cdrec.cli.prepare import prepare

if __name__ == "__main__":
    prepare()
