"""The direct solution, for a network in which only a readout is trainable.

`direct` is the whole job. What the readout sees (`features`) is summed into `regressions`, and
`solution` chooses their penalty. A readout that is fed back is then refined in `closed_loop`, on
free runs that start from measured states (`branches`).
"""
