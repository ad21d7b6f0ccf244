"""`python -m smallobj`."""

from smallobj.cli.main import main

main()
