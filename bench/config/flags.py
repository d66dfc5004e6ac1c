"""Format Python option names as command-line flags."""

import shlex

_SINGULAR_NAMES = {"tuners": "tuner", "recipes": "recipe", "models": "model"}


def format_flag(name: str, value: object = None) -> str:
    """Return the flag for the Python option `name`, such as `--date-order day-first`."""
    flag = _SINGULAR_NAMES.get(name, name).replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return f"--{flag}" if value is None else f"--{flag} {shlex.quote(str(value))}"
