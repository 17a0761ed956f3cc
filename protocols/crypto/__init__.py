"""Cryptography for research, not for protecting traffic.

Every function runs the real operation, draws its randomness from the `Machine` and charges it.
"""
