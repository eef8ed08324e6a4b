from contextlib import nullcontext


def blaming_the_scale(X, name):
    return nullcontext()


def check_training_scores(*a, **k):
    pass
