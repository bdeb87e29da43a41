import pytest

from tests.core.export.trained import write_readings


@pytest.fixture
def readings(tmp_path):
    return write_readings(tmp_path / "readings.csv")
