"""Whole jobs, and the choice of runner. Beam is imported only when a job has work to do."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
