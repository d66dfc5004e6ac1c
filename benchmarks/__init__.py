"""The measurements behind the manual's figures. Run each as `python -m benchmarks.NAME`."""
