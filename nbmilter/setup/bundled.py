"""Files that the wheel carries inside this package, and that a checkout keeps at its top."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def bundled(path_in_checkout: str) -> Path:
    packed = _PACKAGE / Path(path_in_checkout).name
    return packed if packed.exists() else _PACKAGE.parents[1] / path_in_checkout
