"""The choices of ours that can overturn a ranking, as parameters that the studies share."""

from typing import Annotated

from experiments.config import Table, keys
from experiments.config.readers import one_of
from protocols.crypto.web_pki import CHAINS
from protocols.quic import STACKS


class Terms(Table):
    """`Conditions.given` takes all but `own`. None leaves each protocol its default."""

    cc: keys.Controller | None = None
    initial_window: keys.InitialWindow | None = None
    chain: keys.ServerChain = CHAINS["web"]
    stack: Annotated[str, one_of(STACKS)] = "rfc"
    """Whose constants QUIC has."""

    @property
    def own(self) -> dict[str, object]:
        return {"stack": self.stack}
