"""A home's settings: FEDSENSE_* variables first, then the home's settings file, then defaults."""

import json
import secrets
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, IPvAnyAddress, StringConstraints, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from fedsense.errors import BadInputError
from fedsense.files import find_home, read_or_create, write_private
from fedsense.spec.durations import Seconds

SETTINGS_FILE = "settings.json"
LOOPBACK = "127.0.0.1"

Port = Annotated[int, Field(ge=0, le=65535)]
AnyCaseAddress = Annotated[str, StringConstraints(pattern="^0x[0-9a-fA-F]{40}$", to_lower=True)]


class Settings(BaseSettings):
    """Where the platform and its services are. Every address is filled in once `load` returns.

    A service whose URL is set is someone else's to run. Any other is the home's own: its URL is
    made of its host, its port, which `fedsense up` chooses while it is 0, and a secret kept in
    the home.
    """

    model_config = SettingsConfigDict(env_prefix="FEDSENSE_", env_ignore_empty=True)

    settings_version: Literal[1] = 1
    home: Path = Field(default_factory=find_home)

    url: str = ""
    """What users reach."""
    database_url: str = Field("", repr=False)
    redis_url: str = Field("", repr=False)
    chain_url: str = Field("", repr=False)
    ipfs_url: str = ""
    ipfs_token: str = Field("", repr=False)

    web_port: Port = 0
    chain_port: Port = 0
    ipfs_port: Port = 0
    redis_port: Port = 0
    chain_host: str = LOOPBACK
    ipfs_host: str = LOOPBACK
    redis_host: str = LOOPBACK
    ipfs_swarm_port: Port = 0
    """Where other IPFS nodes can fetch from the home's own. It is offline while this is 0."""
    ipfs_swarm_host: IPvAnyAddress = IPv4Address("0.0.0.0")
    database_host: str = ""
    """A PostgreSQL server whose password is the home's `database` secret."""
    database_port: Port = 5432
    chain_program: Literal["ganache", "anvil"] = "ganache"
    chain_folder: Path | None = None
    worker_processes: int = Field(2, ge=1)
    shard_updates: int = Field(1000, ge=1)
    """A round of two such shards or more is measured by all the workers."""
    hung_after: Seconds = Field(120, gt=0)
    """The supervisor restarts a service that has not answered for this long."""
    supervised: bool = True
    """False where something else, such as Docker, starts each service with `fedsense serve`."""

    contract: AnyCaseAddress | None = None
    reward_token: AnyCaseAddress | None = None
    confirmations: int = Field(1, ge=1)
    resend_after: Seconds = Field(30, gt=0)
    give_up_after: Seconds = Field(600, gt=0)

    public_rpc_calls: int = Field(10_000, ge=100)
    """How many calls a day `/rpc` may pass on to the provider in `chain_url`."""

    keep_updates: Seconds | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    map_tiles: str = Field("", pattern=r"^(https?://[\w.:-]+/\S*)?$")
    """For the coverage map: a tile server's address, with `{z}`, `{x}` and `{y}` in it."""
    map_credit: str = ""

    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_fingerprint: str | None = None
    """SHA-256 of a generated certificate, in hex. Clients pin it: no authority vouches for it."""
    tls_host: str = "0.0.0.0"
    tls_port: Port = 0

    external: frozenset[str] = frozenset()
    """The services that were named by URL, which `fedsense up` leaves alone. Set by `load`."""

    @classmethod
    def load(cls, home: Path | str | None = None) -> Self:
        """Read the settings of `home`, which defaults to $FEDSENSE_HOME."""
        folder = find_home(home)
        try:
            settings = cls(**cls.stored(folder))
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise BadInputError(
                f"setting {name} (FEDSENSE_{name.upper()}, or in {folder / SETTINGS_FILE}): "
                f"{problem['msg']}"
            ) from None
        settings.home = folder
        settings._fill_in_addresses()
        return settings

    @staticmethod
    def stored(home: Path) -> dict[str, Any]:
        """What the home's settings file says."""
        path = home / SETTINGS_FILE
        try:
            return dict(json.loads(path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (TypeError, ValueError) as error:
            raise BadInputError(f"{path} is not a JSON object: {error}") from None

    @classmethod
    def remember(cls, home: Path, **changes: str | int | None) -> Self:
        """Change the home's settings file, where None removes a key, and load the result."""
        stored = {"settings_version": 1, **cls.stored(home), **changes}
        kept = {name: value for name, value in stored.items() if value is not None}
        write_private(home / SETTINGS_FILE, json.dumps(kept, indent=2) + "\n")
        return cls.load(home)

    @property
    def local_url(self) -> str:
        """Where commands on this machine reach the platform, whatever its public address."""
        return f"http://{LOOPBACK}:{self.web_port}"

    @property
    def rpc_url(self) -> str:
        """The auditors' read-only view of the chain."""
        return f"{self.url}/rpc"

    @property
    def chain_data(self) -> Path:
        """Where the home's own chain keeps its blocks."""
        return (self.chain_folder or self.home / "chain") / self.chain_program

    def secret(self, name: str) -> bytes:
        """32 random bytes, generated on first use and kept in the home's keys folder."""
        return read_or_create(self.home / "keys" / name, lambda: secrets.token_bytes(32))

    def relayer_secret(self) -> bytes:
        """The private key of the account that sends the platform's transactions."""
        return self.secret("relayer")

    def metrics_token(self) -> str:
        """Kept as text, which Prometheus can read as a credentials file."""
        path = self.home / "keys" / "metrics-token"
        return read_or_create(path, lambda: secrets.token_hex(32).encode()).decode().strip()

    def _fill_in_addresses(self) -> None:
        named = {"chain": self.chain_url, "ipfs": self.ipfs_url, "redis": self.redis_url}
        self.external = frozenset(name for name, url in named.items() if url)
        self.url = self.url.rstrip("/") or self.local_url
        if self.database_host and not self.database_url:
            password = self.secret("database").hex()
            server = f"{self.database_host}:{self.database_port}"
            self.database_url = f"postgresql://fedsense:{password}@{server}/fedsense"
        self.database_url = self.database_url or f"sqlite:///{self.home / 'platform.db'}"
        if not self.chain_url:
            path = self.secret("chain").hex() if self.chain_program == "ganache" else ""
            self.chain_url = f"http://{self.chain_host}:{self.chain_port}/{path}"
        if not self.ipfs_url:
            self.ipfs_url = f"http://{self.ipfs_host}:{self.ipfs_port}"
            self.ipfs_token = self.secret("ipfs").hex()
        if not self.redis_url:
            password = self.secret("redis").hex()
            self.redis_url = f"redis://:{password}@{self.redis_host}:{self.redis_port}/0"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings
