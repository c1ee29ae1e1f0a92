"""Show the values in failed assertions of the helper modules."""

import pytest

pytest.register_assert_rewrite("tests.stress.injection", "tests.stress.scenarios", "tests.stress.site")
