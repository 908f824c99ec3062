def scale(n):
    return n * 2
