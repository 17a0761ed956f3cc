"""TurboTLS: TLS connection establishment with 1 less round trip (2023)."""

TITLE = "TurboTLS"
EXPERIMENTS = {
    "turbotls-latency": ("latency", "Figure 8 and Appendix A, for P-256: latency on four paths"),
}
