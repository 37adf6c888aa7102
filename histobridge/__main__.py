from histobridge.cli.main import main

main()
