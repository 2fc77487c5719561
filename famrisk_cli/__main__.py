from famrisk_cli.cli.main import main

main()
