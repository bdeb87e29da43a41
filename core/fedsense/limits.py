"""Sizes past which input is refused. `FEDSENSE_MAX_<NAME>` in the environment changes each."""

from pydantic_settings import BaseSettings, SettingsConfigDict

from fedsense.errors import BadInputError


class Limits(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FEDSENSE_MAX_")

    parameters: int = 50_000_000
    participants: int = 5_000
    document_bytes: int = 1_000_000
    document_depth: int = 32
    reference_bytes: int = 200_000_000
    data_bytes: int = 2_000_000_000
    columns: int = 16_384
    # For the workbooks and Parquet files of one reading.
    reading_seconds: int = 600
    grid_steps: int = 50_000_000
    # In a minute, from one address and under one token. A whole fleet may share an address.
    requests_per_address: int = 60_000
    requests_per_key: int = 6_000
    connections_per_address: int = 6_000
    # How long the web server waits for a client that sends or reads nothing, or next to nothing.
    stall_seconds: int = 20
    seconds_per_megabyte: int = 1_000
    # What a task may take of a participant's machine in one round.
    training_bytes: int = 4_000_000_000
    training_seconds: int = 3600

    def enforce(self, limit: str, found: int, subject: str) -> None:
        allowed = getattr(self, limit)
        if found > allowed:
            raise BadInputError(
                f"{subject} is past the limit on {limit.replace('_', ' ')}: {found:,} against "
                f"{allowed:,} allowed (FEDSENSE_MAX_{limit.upper()})"
            )

    def too_deep(self, subject: str) -> BadInputError:
        """For a document that is nested too deeply even to be parsed."""
        return BadInputError(
            f"{subject} is past the limit on document depth, {self.document_depth} "
            "(FEDSENSE_MAX_DOCUMENT_DEPTH)"
        )

    def enforce_depth(self, document: object, subject: str) -> None:
        level, depth = [document], 0
        while tables := [item for item in level if isinstance(item, dict | list)]:
            depth += 1
            self.enforce("document_depth", depth, subject)
            level = [
                item
                for table in tables
                for item in (table.values() if isinstance(table, dict) else table)
            ]


LIMITS = Limits()
