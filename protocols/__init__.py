"""The protocols: bytes in, bytes out, with time and randomness injected through a `Runtime`."""
