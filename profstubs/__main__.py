"""Runs the command line as `python -m profstubs`."""

import sys

from profstubs.cli import main

sys.exit(main())
