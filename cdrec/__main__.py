from cdrec.cli.main import main

main(prog_name="cdrec")
