import sys

from profstubs.cli import main

sys.exit(main())
