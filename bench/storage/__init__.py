"""The stores of runs, suites and arenas. No other package knows their layout or formats."""
