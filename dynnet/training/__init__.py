"""Training. Begin at one of the three entry points, each of which has its parts in folders.

    fit.py       iterative/   several starts of Levenberg-Marquardt, Adam or L-BFGS
                 readout/     ridge regression, where only a readout is trainable
    identify.py  selection/   a contest among architectures, each trained by `fit`
    learners.py  online/      learning row by row

`fit` checks its `settings`, and `preparation` turns the network and the data into a task: a
standardised twin of the network, with a `sample` of rows to train on and one to judge by. An
`objective` presents a sample to the solvers, and the `runner` shares work among cores or machines.
"""
