"""The stress tests are small by default. STRESS=full selects the sizes in docs/reliability.md."""

import os

FULL = os.environ.get("STRESS") == "full"
