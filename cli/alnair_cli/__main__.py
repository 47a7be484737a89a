from alnair_cli.main import main

main()
