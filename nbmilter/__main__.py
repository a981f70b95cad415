"""`python -m nbmilter`."""

from nbmilter.cli import main

main()
