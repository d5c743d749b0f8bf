"""One connection to a broker's clients port, and the dialling that makes it.

ZeroMQ's own reconnection is never used. It would carry unsent messages over to a broker that has not seen the earlier
ones, and hide which answers can no longer come.
"""

from __future__ import annotations

import os
import secrets
import socket
import struct
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import zmq
from zmq.utils.monitor import recv_monitor_message

from ._options import decode
from ._wire import HELLO, Framing, Message

DEFAULT_BROKER = "tcp://127.0.0.1:9658"
NO_DATABASE = b"The broker cannot reach its database: "
_ATTEMPT_SECONDS = 3.0
_FAILURES = {
    zmq.EVENT_CONNECT_RETRIED: "the connection was refused",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "the broker does not admit this key or this source address",
    zmq.EVENT_DISCONNECTED: "the handshake failed: check the port, whether it speaks CURVE, and the server key",
}


class LostError(Exception):
    """A connection has ended, or could not be made."""


def split_list(values: str | Iterable[str]) -> list[str]:
    """Reads addresses that are listed, or that have commas between them."""
    parts = values.split(",") if isinstance(values, str) else values
    return [part.strip() for part in parts if part.strip()]


def read_secret(path: str | os.PathLike[str]) -> str:
    return Path(path).read_text(encoding="utf-8-sig").strip()


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @staticmethod
    def parse(text: str) -> Address:
        try:
            url = urlsplit(text if "://" in text else f"tcp://{text}")
            if url.scheme == "tcp" and url.hostname and url.port and url.path in ("", "/"):
                return Address(url.hostname, url.port)
        except ValueError:
            pass
        raise ValueError(f"broker address {text!r}: want tcp://HOST:PORT")

    def __str__(self) -> str:
        return f"tcp://[{self.host}]:{self.port}" if ":" in self.host else f"tcp://{self.host}:{self.port}"


@dataclass(frozen=True)
class Curve:
    """The keys with which a client encrypts its connection."""

    server_key: bytes
    secret_key: bytes = field(repr=False)

    @staticmethod
    def load(server_key: str | None, secret_key_file: str | os.PathLike[str] | None) -> Curve | None:
        if not server_key and not secret_key_file:
            return None
        if not server_key or not secret_key_file:
            raise ValueError("CURVE needs both server_key and secret_key_file")
        curve = Curve(server_key.strip().encode(), read_secret(secret_key_file).encode())
        for name, key in ("server_key", curve.server_key), (secret_key_file, curve.secret_key):
            if len(key) != 40:
                raise ValueError(f"{name}: a key has 40 characters, and this has {len(key)}")
        return curve


class Link:
    """A connection whose hello has been answered. Only one thread may use it."""

    def __init__(self, address: Address, ip: str, curve: Curve | None) -> None:
        self.address = address
        self.hello: dict[str, str] = {}
        self._descriptor = -1
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._events: zmq.Socket[bytes] = self._socket.get_monitor_socket(
            zmq.EVENT_CONNECTED | sum(_FAILURES), f"inproc://evalbroker-{secrets.token_hex(8)}"
        )
        self._framing = Framing(self._socket)
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._events, zmq.POLLIN)
        try:
            self._connect(ip, curve)
            self._greet()
        except BaseException:
            self.close()
            raise

    def _connect(self, ip: str, curve: Curve | None) -> None:
        dealer = self._socket
        # The identities that a ROUTER makes up are consecutive, so one peer could guess another's.
        dealer.set(zmq.IDENTITY, secrets.token_hex(13).encode())
        dealer.set(zmq.SNDHWM, 0)
        dealer.set(zmq.RCVHWM, 0)
        dealer.set(zmq.IPV6, ":" in ip)
        # The retry never comes, but planning it is the event that reports a refusal.
        dealer.set(zmq.RECONNECT_IVL, 3_600_000)
        if curve:
            dealer.set(zmq.CURVE_SERVERKEY, curve.server_key)
            dealer.set(zmq.CURVE_PUBLICKEY, zmq.curve_public(curve.secret_key))
            dealer.set(zmq.CURVE_SECRETKEY, curve.secret_key)
        dealer.connect(str(Address(ip, self.address.port)))

    def _greet(self) -> None:
        self.send([HELLO])
        deadline = time.monotonic() + _ATTEMPT_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            for message in self.receive(left):
                if message[0] == b"intro":
                    raise LostError("that is a workers port; give the clients port, which is 9658 by default")
                if message[0] == b"reject":
                    raise LostError(decode(message[1]))
                if message[0] == b"evaluated-jobs":
                    self.hello = dict(zip(map(decode, message[::2]), map(decode, message[1::2]), strict=False))
                    if "limits.waiters" not in self.hello:
                        raise LostError("that is a ReCodEx broker, or an evalbroker that is too old for this package")
                    return
        raise LostError("no answer")

    def wake_on(self, descriptor: int) -> None:
        """Makes `receive` return once this descriptor can be read."""
        self._poller.register(descriptor, zmq.POLLIN)

    def send(self, messages: list[Message]) -> None:
        try:
            self._framing.send(messages)
        except zmq.ZMQError as error:
            self._check_events()
            raise LostError(str(error)) from error

    def receive(self, seconds: float) -> list[Message]:
        """Waits for messages. It raises LostError only when all that arrived have been returned."""
        ready = dict(self._poller.poll(int(seconds * 1000) + 1 if seconds > 0 else 0))
        if self._socket in ready:
            return self._framing.receive()
        if self._events in ready:
            self._check_events()
        return []

    def _check_events(self) -> None:
        while self._events.poll(0):
            event = recv_monitor_message(self._events)
            if event["event"] != zmq.EVENT_CONNECTED:
                raise LostError("the connection was lost" if self.hello else _FAILURES[zmq.Event(event["event"])])
            self._descriptor = int(event["value"])

    def bytes_arrived_within(self, seconds: float) -> bool:
        """Tells a large message on a slow link from silence. Only Linux can say."""
        if sys.platform != "linux":
            return False
        self._check_events()
        try:
            with socket.fromfd(self._descriptor, socket.AF_INET, socket.SOCK_STREAM) as connection:
                info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 56)
        except OSError:
            return False
        milliseconds: int = struct.unpack_from("I", info, 52)[0]  # tcpi_last_data_recv
        return milliseconds < seconds * 1000

    def close(self) -> None:
        self._socket.disable_monitor()
        self._events.close(linger=0)
        self._socket.close(linger=0)


class Dialer:
    """Connects to whichever of several brokers answers."""

    def __init__(self, brokers: str | Iterable[str], curve: Curve | None) -> None:
        self.addresses = [Address.parse(text) for text in split_list(brokers)]
        if not self.addresses:
            raise ValueError("no broker address is given")
        self._curve = curve
        self._next = 0

    def dial(self) -> Link:
        """Tries each address once, starting after the one that was used last."""
        failures = []
        for _ in self.addresses:
            address = self.addresses[self._next]
            self._next = (self._next + 1) % len(self.addresses)
            try:
                return self._attempt(address)
            except (LostError, OSError) as error:
                failures.append(f"{address}: {error}")
        raise LostError("; ".join(failures))

    def _attempt(self, address: Address) -> Link:
        # ZeroMQ would try only the first address of a name, and block its other connections while it looks that up.
        failures = []
        for *_, found in socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM):
            try:
                return Link(address, str(found[0]), self._curve)
            except LostError as error:
                failures.append(str(error))
        raise LostError("; ".join(dict.fromkeys(failures)))
