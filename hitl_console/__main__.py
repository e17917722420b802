from hitl_console.cli.main import main

main()
