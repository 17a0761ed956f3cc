"""The slides' "Pre-shared secret: send CMAC of Session ID". It authenticates both ends."""

from typing import ClassVar

from cryptography.hazmat.primitives.ciphers.algorithms import AES128
from cryptography.hazmat.primitives.cmac import CMAC

from protocols.runtime import Runtime, Secret
from protocols.streams import StreamProtocol
from protocols.tcpcrypt.authentication.dialogue import CLIENT, SERVER, Dialogue, check_tag


class _Cmac(Dialogue):
    """`key` is 16 random bytes. A password would not do: a tag lets anyone test guesses."""

    ours: ClassVar[bytes]
    theirs: ClassVar[bytes]

    def __init__(self, runtime: Runtime, key: Secret, application: StreamProtocol) -> None:
        if len(key.value) != 16:
            raise ValueError(f"a CMAC key has 16 bytes, not {len(key.value)}")
        super().__init__(runtime, application)
        self._key = key

    def _begin(self, session_id: bytes) -> None:
        def on_tag(tag: bytes) -> None:
            check_tag(tag, self._tag(self.theirs + session_id))
            self.announce()

        self._send(self._tag(self.ours + session_id))
        self._expect(on_tag)

    def _tag(self, message: bytes) -> bytes:
        self._runtime.charge("aes128-cmac", len(message))
        cmac = CMAC(AES128(self._key.value))
        cmac.update(message)
        return cmac.finalize()


class CmacClient(_Cmac):
    ours, theirs = CLIENT, SERVER


class CmacServer(_Cmac):
    ours, theirs = SERVER, CLIENT
