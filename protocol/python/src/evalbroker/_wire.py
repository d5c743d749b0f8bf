"""How messages are put into ZeroMQ frames: one by one, or many in a bundle."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import cast

import zmq

Message = list[bytes]

HELLO = [b"get-runtime-stats", b"hello", b"bundles"]
_BUNDLE_BYTES = 8 << 10
_MOST_READS = 64  # before the caller gets its turn to send
_MOST_FRAMES = 64  # of a message that is sent in a bundle
_HEADS = [struct.Struct(f"<{1 + frames}I") for frames in range(_MOST_FRAMES + 1)]
_DONTWAIT = int(zmq.DONTWAIT)  # Arithmetic on an enum is slow.
_MORE = _DONTWAIT | int(zmq.SNDMORE)
_POLLIN = int(zmq.POLLIN)


def bundle(messages: list[Message]) -> Iterator[Message]:
    """Yields bundles in place of the messages, in the same order. A large message stays as it is."""
    parts: list[bytes] = []
    room = _BUNDLE_BYTES
    for message in messages:
        lengths = [*map(len, message)]
        size = 4 + 4 * len(lengths) + sum(lengths)
        fits = size <= _BUNDLE_BYTES and len(lengths) <= _MOST_FRAMES
        if parts and (size > room or not fits):
            yield [b"bundle", b"".join(parts)]
            parts, room = [], _BUNDLE_BYTES
        if fits:
            parts.append(_HEADS[len(lengths)].pack(len(lengths), *lengths))
            parts += message
            room -= size
        else:
            yield message
    if parts:
        yield [b"bundle", b"".join(parts)]


def unbundle(contents: bytes) -> Iterator[Message]:
    end = 0
    while end < len(contents):
        (frames,) = _HEADS[0].unpack_from(contents, end)
        head = _HEADS[frames] if frames <= _MOST_FRAMES else struct.Struct(f"<{1 + frames}I")
        lengths = head.unpack_from(contents, end)[1:]
        end += head.size
        message = []
        for length in lengths:
            message.append(contents[end : end + length])
            end += length
        yield message


class Framing:
    """Sends and receives messages on a socket, and never blocks."""

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self._bundles = False  # The broker has sent one, and so reads them too.

    def send(self, messages: list[Message]) -> None:
        send = self._socket.send
        for *frames, last in bundle(messages) if self._bundles else messages:
            for frame in frames:
                send(frame, _MORE)
            send(last, _DONTWAIT)

    def receive(self) -> list[Message]:
        """Returns some of the messages that have arrived. There must be at least one."""
        messages: list[Message] = []
        socket = self._socket
        for _ in range(_MOST_READS):
            message = [socket.recv(_DONTWAIT)]
            if message[0] == b"bundle":
                self._bundles = True
                messages += unbundle(socket.recv(_DONTWAIT))
            else:
                if socket.get(zmq.RCVMORE):
                    message += socket.recv_multipart(_DONTWAIT)
                messages.append(message)
            if not cast(int, socket.get(zmq.EVENTS)) & _POLLIN:
                break
        return messages
