"""How hard the server's puzzles are (§7.6): that follows its rate of key exchanges.

Memory plays no part. The difficulty rises by a bit for each period over the limit, and falls by one
for each under half of it. Puzzles stop once the requests are under the limit too.
"""

from protocols.minimalt.puzzle import HARDEST
from protocols.runtime import MS, SECOND, Runtime

EXCHANGE_RATE = 7827
"""The default limit, a second: all that the paper's server managed (Table 2)."""
EASIEST = 8
"""128 hashes on average, which take about as long as the key exchange that they buy."""
_PERIOD = 250 * MS


class Load:
    """`limit` is how many key exchanges a second strangers may cause.

    None poses no puzzles, and 0 always the easiest.
    """

    def __init__(self, runtime: Runtime, limit: float | None) -> None:
        self._runtime = runtime
        self._quota = None if limit is None else limit * _PERIOD / SECOND
        self._period = self._requests = self._exchanges = 0
        self._level = 0  # no puzzles; then 1 is the easiest, and each step doubles the work

    @property
    def difficulty(self) -> int:
        """w, or 0 while no puzzle is needed."""
        if self._quota is None:
            return 0
        if not self._quota:
            return EASIEST
        self._advance(self._quota)
        return EASIEST + self._level - 1 if self._level else 0

    def on_puzzle(self) -> None:
        self._requests += 1

    def on_exchange(self) -> None:
        if self._quota is None:
            return
        self._advance(self._quota)
        self._requests += 1
        self._exchanges += 1
        # One step a period, since a harder puzzle shows its effect only a round trip later.
        if self._exchanges - 1 <= self._quota < self._exchanges:
            self._level = min(self._level + 1, HARDEST - EASIEST + 1)

    def _advance(self, quota: float) -> None:
        passed = self._runtime.now // _PERIOD - self._period
        if passed > 0:
            still_flooded = self._level == 1 and self._requests > quota
            eased = 2 * self._exchanges < quota and not still_flooded
            self._level = max(self._level - eased - (passed - 1), 0)
            self._period += passed
            self._requests = self._exchanges = 0
