"""McTiny: fast high-confidence post-quantum key erasure for tiny network servers (2020)."""

TITLE = "McTiny"
EXPERIMENTS = {
    "mctiny-packets": ("packets", "Table 1: the packets of a key exchange, and the key they give"),
    "mctiny-transfers": ("transfers", "Figures 2 to 4: a megabyte by CUBIC, BBR and McTiny"),
    "mctiny-latency": ("latency", "The time to a key against RTT and loss, beside TCP's upload"),
    "mctiny-partitions": ("partitions", "§5.2: what the shape of a block costs"),
    "mctiny-floods": ("floods", "§2.1 and §2.2: TCP in floods of SYNs and of connections"),
    "mctiny-memory": ("memory", "§10.7: server memory and honest clients as attackers grow"),
    "mctiny-cycles": ("cycles", "§10.5 and §10.6: the server's cycles, by phase and by byte"),
    "mctiny-outages": ("outages", "§6.3: a cookie's life, and the outages that it covers"),
    "mctiny-theft": ("theft", "§7: what a stolen server's keys open"),
}
