"""`python -m roadcast`, which is also what `torchrun -m roadcast` runs."""

from roadcast.cli.main import main

main()
