from tracemill.cli import main

main()
