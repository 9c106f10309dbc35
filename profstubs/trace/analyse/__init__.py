"""From nodes to answers: selections, records and sums."""
