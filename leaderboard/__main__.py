"""`python -m leaderboard` is the `passboard` command."""

import os
import sys

from leaderboard.cli.main import main

if __name__ == "__main__":
    # `-m` puts the working folder first on the path and the installed command does not. Without
    # this, a user's search.py there would stand in for ours.
    if sys.path[0] == os.getcwd():
        sys.path[0] = os.path.dirname(os.path.dirname(__file__))
    sys.exit(main())
