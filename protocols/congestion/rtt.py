"""The round-trip estimator of RFC 6298, with the changes that Linux makes to it."""

from protocols.runtime import MS, SECOND

INITIAL_RTO = SECOND  # RFC 6298 §2.1
MIN_MARGIN = 200 * MS  # Linux bounds the variance term, where the RFC bounds the sum


class RttEstimator:
    def __init__(self) -> None:
        self.smoothed = 0
        """Zero until there is a sample, as is `minimum`."""
        self.minimum = 0
        self.timeout = INITIAL_RTO
        self._deviation = 0
        self._margin = MIN_MARGIN
        self._round_margin = MIN_MARGIN

    def sample(self, rtt: int) -> None:
        if not self.smoothed:
            self.smoothed = self.minimum = max(rtt, 1)
            self._deviation = rtt // 2
        else:
            error = rtt - self.smoothed
            self.smoothed = self.smoothed + error // 8 or 1
            change = abs(error) - self._deviation
            # A round trip that falls sharply is no reason to wait longer.
            self._deviation += change // (32 if error < 0 < change else 4)
        if 4 * self._deviation > self._round_margin:
            self._round_margin = 4 * self._deviation
            self._margin = max(self._margin, self._round_margin)
        self.timeout = self.smoothed + self._margin

    def observe(self, rtt: int) -> None:
        """Take a sample for the minimum alone."""
        if rtt < self.minimum:
            self.minimum = max(rtt, 1)

    def end_round(self) -> None:
        """The margin falls once a round trip, however many samples there were in it."""
        self._margin -= (self._margin - self._round_margin) // 4
        self._round_margin = MIN_MARGIN
