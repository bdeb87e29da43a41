"""The shipped contracts' interfaces, between Python's names and values and the ABI's.

Addresses are lower case, bytes are read as hex, CIDs are strings and structs are dictionaries with
snake-case keys. A struct is written from any object with those attributes.
"""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from eth_abi.abi import decode, encode
from eth_abi.exceptions import DecodingError
from eth_hash.auto import keccak
from eth_utils.abi import collapse_if_tuple
from pydantic.alias_generators import to_snake

from fedsense.errors import BadInputError
from fedsense.wire.cid import cid_from_bytes, cid_to_bytes
from fedsense_chain.errors import RevertError

Parameter = dict[str, Any]

_snake = cache(to_snake)


class Interface:
    def __init__(self, artifact: dict[str, Any]) -> None:
        self.abi: list[dict[str, Any]] = artifact["abi"]
        self.runtime = bytes.fromhex(artifact["runtime"])
        self._bytecode = bytes.fromhex(artifact["bytecode"])
        self._members = {member.get("name", member["type"]): member for member in artifact["abi"]}
        self._hashes = {
            name: keccak(f"{name}({','.join(_types(member['inputs']))})".encode())
            for name, member in self._members.items()
        }
        self._events = self._by_hash("event", 32)
        self._errors = self._by_hash("error", 4)

    def creation(self, *arguments: object) -> bytes:
        inputs = self._members.get("constructor", {}).get("inputs", [])
        return self._bytecode + _encode(inputs, arguments)

    def call(self, function: str, *arguments: object) -> bytes:
        return self._hashes[function][:4] + _encode(self._members[function]["inputs"], arguments)

    def argument(self, function: str, place: int, value: object) -> bytes:
        """One argument of a function, as `abi.encode` gives it."""
        return _encode([self._members[function]["inputs"][place]], [value])

    def result(self, function: str, data: bytes) -> Any:
        try:
            values = _decode(self._members[function]["outputs"], data)
        except DecodingError:
            raise BadInputError("the chain has no fedsense contract at that address") from None
        return values[0] if len(values) == 1 else values

    def topic(self, event: str) -> str:
        return "0x" + self._hashes[event].hex()

    def event(self, topics: Sequence[bytes], data: bytes) -> tuple[str, dict[str, Any]]:
        member = self._events[topics[0]]
        indexed = [parameter for parameter in member["inputs"] if parameter["indexed"]]
        others = [parameter for parameter in member["inputs"] if not parameter["indexed"]]
        return member["name"], _fields(indexed, b"".join(topics[1:])) | _fields(others, data)

    def error(self, data: bytes) -> RevertError | None:
        if member := self._errors.get(data[:4]):
            return RevertError(member["name"], _fields(member["inputs"], data[4:]))
        return None

    def _by_hash(self, kind: str, length: int) -> dict[bytes, Parameter]:
        return {
            self._hashes[name][:length]: member
            for name, member in self._members.items()
            if member["type"] == kind
        }


def revert_error(data: bytes) -> RevertError:
    unknown = RevertError(f"0x{data.hex()[:136]}" if data else "it gave no reason")
    return LEDGER.error(data) or TOKEN.error(data) or unknown


def _types(parameters: Sequence[Parameter]) -> list[str]:
    return [collapse_if_tuple(parameter) for parameter in parameters]


def _encode(parameters: Sequence[Parameter], values: Sequence[object]) -> bytes:
    pairs = zip(parameters, values, strict=True)
    return encode(_types(parameters), [_to_abi(parameter, value) for parameter, value in pairs])


def _decode(parameters: Sequence[Parameter], data: bytes) -> list[Any]:
    return list(map(_from_abi, parameters, decode(_types(parameters), data)))


def _fields(parameters: Sequence[Parameter], data: bytes) -> dict[str, Any]:
    return _named(parameters, _decode(parameters, data))


def _named(parameters: Sequence[Parameter], values: Sequence[Any]) -> dict[str, Any]:
    return {_snake(each["name"]): value for each, value in zip(parameters, values, strict=True)}


def _element(array: Parameter) -> Parameter:
    return array | {"type": array["type"].removesuffix("[]")}


def _to_abi(parameter: Parameter, value: Any) -> Any:
    if parameter["type"].endswith("[]"):
        element = _element(parameter)
        return [_to_abi(element, each) for each in value]
    if parameter["internalType"] == "struct Cid":
        binary = cid_to_bytes(value)
        return binary[1], binary[4:]
    if parameter["type"] == "tuple":
        members = parameter["components"]
        return tuple(_to_abi(each, getattr(value, _snake(each["name"]))) for each in members)
    if parameter["type"].startswith("bytes") and isinstance(value, str):
        return bytes.fromhex(value)
    return value


def _from_abi(parameter: Parameter, value: Any) -> Any:
    if parameter["type"].endswith("[]"):
        element = _element(parameter)
        return [_from_abi(element, each) for each in value]
    if parameter["internalType"] == "struct Cid":
        return join_cid(*value)
    if parameter["type"] == "tuple":
        members = parameter["components"]
        return _named(members, list(map(_from_abi, members, value)))
    if parameter["type"] == "address":
        return value.lower()
    return value.hex() if isinstance(value, bytes) else value


def join_cid(codec: int, digest: bytes) -> str:
    """A CID from the two parts that the chain keeps."""
    return cid_from_bytes(bytes([1, codec, 0x12, 32]) + digest)


def _shipped(name: str) -> Interface:
    return Interface(json.loads((files(__package__) / "artifacts" / f"{name}.json").read_bytes()))


LEDGER = _shipped("Ledger")
TOKEN = _shipped("DevToken")
