"""Training by steps downhill.

`search` chooses the `effort`, and runs several starts on one `job`. Each start follows the stages
of the `recipe`, which begins with the network's `linear_part`. A `descent` runs each stage under
the penalty that the `priors` set, and offers every step to the `judge`, which keeps the best.
"""
