"""The distribution seqmill-reader. Its code and `distributions.py` are links to the repository."""

import runpy

from setuptools import setup

setup(**runpy.run_path("distributions.py")["READER"])
