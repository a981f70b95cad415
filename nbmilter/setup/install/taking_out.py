"""Prints for disconnect.sh the commands that take us out of Postfix as it is now, with the admin's edits."""

import sys
from pathlib import Path

from nbmilter.errors import NbmilterError
from nbmilter.setup.install.previous import PreviousInstall
from nbmilter.setup.postfix import PostfixConfig

if __name__ == "__main__":
    config = Path(sys.argv[1])
    try:
        install = PreviousInstall.find(config, PostfixConfig.survey())
    except NbmilterError as error:
        sys.exit(str(error))
    if not install:
        sys.exit(f"Some of the files that init wrote in {config.parent} are missing.")
    sys.stdout.write(install.without_us.commands)
