from maxent.cli.main import main

main()
