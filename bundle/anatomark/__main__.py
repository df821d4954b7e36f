import sys

from anatomark.cli import main

sys.exit(main())
