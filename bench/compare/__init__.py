"""Time phirisk against its peers and the machine's limits. scripts/bench runs this package."""
