"""Public test data, which lies beside the checkout. Tests that need it skip where it is absent."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")
