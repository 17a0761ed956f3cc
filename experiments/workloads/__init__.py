"""Applications, each written once against the stream interface and run on every protocol."""
