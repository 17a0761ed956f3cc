"""Everything that experiments share: scenarios, trials, sweeps, storage, claims and plots."""
