"""What it takes to deny half a server's honest clients. docs/attacks.md has the method.

A run has 24 honest clients, or as few as 3 where each sends a megabyte. Where a server has TCP and
UDP, the cheaper to attack gets all the bandwidth. The summary gives what was sent, not the budget.

Beside the least idle time before eviction, two constants of the defences are our choices. The limit
of 200 for each address changes nothing with 1,000 addresses, which may hold more than memory does.
The share of memory at which QUIC sends Retry sets only how much a spoofed flood holds: at a half or
a 64th, 100 Mbit/s of it still denies no client. At `scale=25`, the thresholds of `stalled` and
`slow` against TLS stay inside their intervals.
"""

from experiments.experiment import Experiment
from experiments.studies.dos.cases import measure
from experiments.studies.dos.figures import curves, headline
from experiments.studies.dos.parameters import QUICK, DosParameters, points
from experiments.studies.dos.thresholds import summary

FIGURES = {"dos": headline, "dos-curves": curves}
EXPERIMENT = Experiment(DosParameters, QUICK, points, measure, summary, FIGURES)
