"""Python imports this as it starts. It installs the hook, and gives way to the program's own."""

import json
import os
import sys
from importlib.util import find_spec

from cacheproof_hook import Hook  # type: ignore[import-not-found]

if "CACHEPROOF_GUARD" in os.environ:
    Hook(**json.loads(os.environ["CACHEPROOF_GUARD"])).install()

_here = os.path.dirname(__file__)  # noqa: PTH120
sys.path[:] = [folder for folder in sys.path if folder != _here]
_ours = sys.modules.pop("sitecustomize")
if find_spec("sitecustomize"):
    __import__("sitecustomize")
else:
    sys.modules["sitecustomize"] = _ours
