"""A team's shared preprocessing, which lives in a repository of its own."""

#: The digits' pixels run from 0 to 16.
BRIGHTEST = 16


def prepare(images):
    return images / BRIGHTEST
