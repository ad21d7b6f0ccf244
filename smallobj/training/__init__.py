"""What every network's training shares: device, batches, loop and weight files."""
