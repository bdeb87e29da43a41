from tests.chain.conftest import task, world

__all__ = ["task", "world"]
