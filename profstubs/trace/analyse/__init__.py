"""From columns to answers: selections, records and sums."""
