"""Choosing an architecture.

Each input's `dead_time` shapes the first `candidates`. The `contest` trains and scores them on
`folds` of the records, and then tries changes to the leaders.
"""
