"""Plotting functions. Each `plot_*` function draws on an empty Matplotlib figure."""
