"""Turns raw text into cached training data, and reads mixtures of it.

The public names are listed in `__init__.pyi`. Each is imported when it is first used, so a program
that only reads never loads the code that builds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
