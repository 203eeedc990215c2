"""What every engine shares: ports, tile control, decoders, the array and the merger."""
