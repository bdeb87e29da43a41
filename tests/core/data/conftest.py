import pytest


@pytest.fixture
def save(tmp_path):
    """Write lines of text, or bytes, to a file."""

    def write(content, name="readings.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else "\n".join(content) + "\n").encode()
        path.write_bytes(content)
        return path

    return write
