"""Timings and accuracy figures: python -m benchmarks.NAME.

The commands are accuracy, defaults, identify, long_memory, reservoir_accuracy, reservoir_speed,
speed and valleys. The other modules hold their data and the parts that they share.
"""
