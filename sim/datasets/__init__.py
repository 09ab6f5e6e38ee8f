"""`sim record`: the runs of a sweep as a training data set."""
