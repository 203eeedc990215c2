"""The hardware, as Amaranth components joined by streams."""
