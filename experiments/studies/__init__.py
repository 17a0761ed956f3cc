"""Questions that no one paper asked."""

EXPERIMENTS = {"linux-tcp": ("linux_tcp", "Our TCP against 146 timings of Linux's")}
