"""TurboTLS: TLS connection establishment with 1 less round trip (2023)."""
