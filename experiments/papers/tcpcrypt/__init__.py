"""The slides on tcpcrypt (Bittau, Hamburg, Handley, Mazières and Boneh, 2010)."""

TITLE = "tcpcrypt"
EXPERIMENTS = {
    "tcpcrypt-connect": ("connect", "The table of connect times on a LAN"),
    "tcpcrypt-rates": ("rates", "Connections, authentications and requests a second"),
    "tcpcrypt-batch": ("batch", "Batch signing: rate, batch size and wait against load"),
    "tcpcrypt-throughput": ("throughput", "One bulk transfer, limited by the CPU"),
    "tcpcrypt-session-id": ("session_id", "A man in the middle against each authenticator"),
    "tcpcrypt-forgery": ("forgery", "Forged resets, data and ends, against tcpcrypt and TLS"),
    "tcpcrypt-middleboxes": ("middleboxes", "Outcomes over the slides' population of paths"),
}
