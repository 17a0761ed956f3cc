"""Questions that no one paper asked."""

EXPERIMENTS = {
    "key-erasure": ("key_erasure", "How far back a thief reads, with the server's keys"),
    "linux-tcp": ("linux_tcp", "Our TCP against 146 timings of Linux's"),
}
