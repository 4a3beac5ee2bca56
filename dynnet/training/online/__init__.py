"""Learning row by row.

A `survey` measures the data's units, and each new measurement starts one of the `passes` over the
rows. A pass changes the weights by one of the `rules`, and its `brake` keeps them stable.
"""
