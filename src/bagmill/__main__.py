from bagmill.cli.main import main

main()
