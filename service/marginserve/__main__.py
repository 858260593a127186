from marginserve.cli.main import main

main()
