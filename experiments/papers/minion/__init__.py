"""Minion: unordered delivery in TCP and TLS (Nowlan, Tiwari, Iyengar, Amin, Ford; NSDI 2012)."""

TITLE = "Minion"
EXPERIMENTS = {
    "minion-progress": ("progress", "Figure 2a: bytes delivered over time, through loss"),
    "minion-latency-tax": ("latency_tax", "Figure 2b: how late records arrive"),
    "minion-priority": ("priority", "Figure 2c: urgent messages on a full link"),
    "minion-cpu": ("cpu", "Figures 7 and 9: what unordered delivery costs"),
    "minion-write-size": ("write_size", "Figure 8: throughput against the size of a write"),
    "minion-voice": ("voice", "Figures 10 and 11: a call's latency and bursts of loss"),
    "minion-voice-quality": ("voice_quality", "Figure 12: a call's PESQ as competition grows"),
    "minion-vpn": ("vpn", "Figure 13: a download in a tunnel, against uploads"),
    "minion-web": ("web", "Figure 14: page loads on HTTP/1.1 and on msTCP"),
}
