"""MinimaLT: Minimal-latency Networking Through Better Security (CCS 2013)."""

TITLE = "MinimaLT"
EXPERIMENTS = {
    "minimalt-headers": ("headers", "Table 1: the bytes of each header, and of a puzzle"),
    "minimalt-serial": ("serial", "Figure 6: one connection after another, against latency"),
    "minimalt-rates": ("rates", "Table 2: connections a second from many clients"),
    "minimalt-throughput": ("throughput", "Table 3: one connection on Gigabit Ethernet"),
    "minimalt-round-trips": ("round_trips", "Table 4: round trips before the client sends data"),
    "minimalt-puzzles": ("puzzles", "§7.6: what a puzzle costs each side, against its difficulty"),
    "minimalt-flood": ("flood", "§7.6: honest clients in a tunnel flood, with and without puzzles"),
    "minimalt-amplification": ("amplification", "§7.6: what a spoofed request draws"),
    "minimalt-mobility": ("mobility", "§5.6: a transfer across a move, beside TCP's"),
    "minimalt-erasure": ("erasure", "§5.5: which recorded packets a seized host's keys open"),
}
