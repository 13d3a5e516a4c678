"""`cdrec compare` as a script."""

from cdrec.cli.compare import compare

if __name__ == "__main__":
    compare()
