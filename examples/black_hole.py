"""A middlebox.

`attach` gets the outputs toward the server and toward the clients, and returns the two inputs.
Each is a function of a whole IP packet. `site` has a `clock`, a seeded `random` and `counters`.
"""


class BlackHole:
    """Drops large packets on their way down, as a tunnel without ICMP does."""

    def attach(self, site, up, down):
        return up, lambda packet: len(packet) > 1400 or down(packet)
