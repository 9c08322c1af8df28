"""SentencePiece's ids from compiled loops, which work out each distinct word only once.

These modules follow release 0.2.2 of the library to the last rounding. Apart from `encoder`, their
functions run as kernels, under the rules in `seqmill.compiling`.
"""
