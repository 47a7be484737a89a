"""A blob's key: a hash tag, the format's version, and a keyed hash of the content."""

import binascii
import itertools
import string

from blake3 import blake3

FORMAT_VERSION = b"1"
TAG_COUNT = 64
SLOT_COUNT = 16_384

_HASH_BYTES = 16  # enough, because without the secret nobody can search for a collision


def slot(tag: bytes) -> int:
    """Return the Redis Cluster slot of the keys with this hash tag."""
    return binascii.crc_hqx(tag, 0) % SLOT_COUNT


def _spread_tags() -> list[bytes]:
    """Return one tag in each 64th of the slots, so that nodes get equal shares of the blobs."""
    alphabet = (string.digits + string.ascii_letters).encode()
    tags: dict[int, bytes] = {}
    for tag in map(bytes, itertools.product(alphabet, repeat=2)):
        tags.setdefault(slot(tag) * TAG_COUNT // SLOT_COUNT, tag)
    return [tags[number] for number in range(TAG_COUNT)]


TAGS = _spread_tags()


def blob_key(secret: bytes, content: bytes) -> bytes:
    digest = blake3(content, key=secret).digest(_HASH_BYTES)
    return b"{%b}%b%b" % (TAGS[digest[0] % TAG_COUNT], FORMAT_VERSION, digest)
