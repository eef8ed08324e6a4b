"""The runner: computing, saving and comparing the cells of an experiment."""
