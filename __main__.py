import sys

from armlet.app.cli import main

sys.exit(main())
