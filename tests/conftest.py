import os

import pytest
from hypothesis import HealthCheck, settings

from tvmdnn.bench import onednn_library

if os.environ.get("TVMDNN_ONEDNN"):
    onednn_library.library()  # Before any test imports NumPy, which would load an older libstdc++.

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keep every test away from the user's records and objects."""
    os.environ["TVMDNN_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("TVMDNN_NUM_THREADS", None)


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """An empty cache of this test's own."""
    monkeypatch.setenv("TVMDNN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
