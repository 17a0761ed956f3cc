"""TurboTLS: TLS connection establishment with 1 less round trip (2023)."""

TITLE = "TurboTLS"
EXPERIMENTS = {
    "turbotls-round-trips": ("round_trips", "Table 1: round trips until the client can send"),
    "turbotls-latency": ("latency", "Figure 8 and Appendix A: two suites on four paths"),
    "turbotls-transcript": ("transcript", "§5.1: the UDP and TCP payloads beside plain TLS's"),
    "turbotls-fallback": ("fallback", "§3: what a fallback costs when UDP is lost or blocked"),
    "turbotls-waits": ("waits", "§3: latency and fallbacks against loss, jitter and the wait"),
    "turbotls-flight": ("flight", "§3: latency against the size of the server's flight"),
    "turbotls-flood": ("flood", "§5.2: memory and honest clients in a UDP flood"),
    "turbotls-amplification": ("amplification", "§5.2: what spoofed requests draw"),
}
