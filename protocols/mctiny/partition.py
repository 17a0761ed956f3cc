"""Partitioning of public keys (§5): the product K e, computed a block at a time.

Blocks are numbered from 0, along each band of rows and then down, so a batch is a run of them.
"""

from collections.abc import Sequence
from hashlib import shake_256

from protocols.codec import split
from protocols.crypto import mceliece
from protocols.crypto.symmetric import shake256
from protocols.runtime import Machine

SEED_SIZE = 32

# mctiny6960119 (§5.2, §6.6)
HEIGHT = 13  # y, in rows
BLOCKS_PER_BAND = 8  # ℓ
BANDS_PER_BATCH = 7  # v

WIDTH = -(-mceliece.ROW_SIZE // BLOCKS_PER_BAND)  # x, in bytes
BLOCKS = mceliece.ROWS // HEIGHT * BLOCKS_PER_BAND
BLOCKS_PER_BATCH = BANDS_PER_BATCH * BLOCKS_PER_BAND
BATCHES = BLOCKS // BLOCKS_PER_BATCH
_BATCH_HEIGHT = BANDS_PER_BATCH * HEIGHT

BLOCK_SIZE = HEIGHT * WIDTH
PRODUCT_SIZE = -(-HEIGHT // 8)
PIECE_SIZE = -(-_BATCH_HEIGHT // 8)


def cut(public_key: bytes, block: int) -> bytes:
    """K_ij. The last block of a band is padded with zero columns."""
    band, column = divmod(block, BLOCKS_PER_BAND)
    size, left = mceliece.ROW_SIZE, column * WIDTH
    rows = split(public_key[band * HEIGHT * size : (band + 1) * HEIGHT * size], size)
    return b"".join([row[left : left + WIDTH].ljust(WIDTH, b"\0") for row in rows])


def blocks_of(batch: int) -> range:
    return range(batch * BLOCKS_PER_BATCH, (batch + 1) * BLOCKS_PER_BATCH)


def draw_seed(machine: Machine) -> bytes:
    """E, chosen so that one expansion gives e."""
    while not error_vector(machine, seed := machine.random(SEED_SIZE)):
        pass
    return seed


def error_vector(machine: Machine, seed: bytes) -> int:
    return mceliece.fixed_weight(shake256(machine, seed, mceliece.ERROR_RANDOMNESS))


def multiply(machine: Machine, seed: bytes, block: int, matrix: bytes) -> bytes:
    """c_ij = K_ij e_j. Its price includes regenerating e (§10.5), so that is not charged apart."""
    machine.charge("mceliece.block")
    error = mceliece.fixed_weight(shake_256(seed).digest(mceliece.ERROR_RANDOMNESS))
    part = error >> (mceliece.ROWS + 8 * WIDTH * (block % BLOCKS_PER_BAND))
    product = 0
    for number, row in enumerate(split(matrix, WIDTH)):
        product |= (int.from_bytes(row, "little") & part).bit_count() % 2 << number
    return product.to_bytes(PRODUCT_SIZE, "little")


def combine(error: int, batch: int, products: Sequence[bytes]) -> bytes:
    """A batch's piece of c: its blocks' products, and the part of e that meets the identity."""
    piece = (error >> batch * _BATCH_HEIGHT) % (1 << _BATCH_HEIGHT)
    for number, product in enumerate(products):
        piece ^= int.from_bytes(product, "little") << number // BLOCKS_PER_BAND * HEIGHT
    return piece.to_bytes(PIECE_SIZE, "little")


def join(pieces: Sequence[bytes]) -> bytes:
    """c, from every batch's piece."""
    syndrome = 0
    for batch, piece in enumerate(pieces):
        syndrome |= int.from_bytes(piece, "little") << batch * _BATCH_HEIGHT
    return syndrome.to_bytes(mceliece.SYNDROME_SIZE, "little")
