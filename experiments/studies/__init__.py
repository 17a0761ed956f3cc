"""Questions that no one paper asked."""
