"""What profstubs costs, beside its peers in one run. `make bench` runs all of it."""
