import pytest

from tests.engine.helpers import Bench


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.delenv("CACHE_ENGINE_METRICS_FILE", raising=False)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
