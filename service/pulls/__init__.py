"""The pull-request bot.

`events` writes down what the forge says, `advancing` makes the jobs match that, and `publishing` makes the comment and
the status match the jobs. `merge_queue` does for a queue's entries what `advancing` does for pull requests. Each works
from the present state, not from what woke it, so it may run late or twice.
"""
