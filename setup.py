from pathlib import Path

from setuptools import find_packages, setup

# Only `seqmill` is installed at the top level: users have their own `pipelines` and `transforms`.
MAPPED_FOLDERS = {f"seqmill.{folder}": folder for folder in ("transforms", "pipelines", "cli")}

# tensorflow-transform needs tfx-bsl, which has wheels for these platforms only.
HAS_TFX_WHEELS = (
    '(sys_platform == "linux" and platform_machine == "x86_64")'
    ' or (sys_platform == "darwin" and platform_machine == "arm64")'
)

# All that the distribution seqmill-reader is. reader/setup.py imports it.
READER = {
    "name": "seqmill-reader",
    "version": "0.2.0",
    "description": "Reads mixtures from seqmill's caches, without TensorFlow or Beam.",
    "long_description": Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    "long_description_content_type": "text/markdown",
    "python_requires": ">=3.11",
    "packages": [*find_packages("src"), *MAPPED_FOLDERS],
    "package_dir": {"seqmill": "src/seqmill", **MAPPED_FOLDERS},
    "package_data": {"": ["py.typed", "*.pyi", "*.html"]},
    "entry_points": {"console_scripts": ["seqmill = seqmill.cli.main:main"]},
    # Enough to load a spec too, which supplies the user's own rates and read-time steps.
    "install_requires": [
        'backports.zstd>=1; python_version < "3.14"',
        "fsspec>=2026.1",
        "google-crc32c>=1.9",
        "isal>=1.7",
        "jinja2>=3.1.6",
        "lazy-loader>=0.4",
        "msgspec>=0.19",
        "numpy>=2",
        "protobuf>=5",
        "pyarrow~=26.0",  # 27 would take the reader past 300 MB
        "pydantic>=2.11",
        "PyYAML>=6",
        "rich>=14",
        "sentencepiece==0.2.2",  # 0.2.1 is half as fast; 0.2.3 needs a protobuf that TFT forbids
        "typer>=0.20",
        "xxhash>=3.5",
    ],
    "extras_require": {
        "gcp": ["gcsfs>=2026.1"],
        # As transformers needs it. Beside tokenizers 1, a resolver falls back to transformers 2.
        "huggingface": ["huggingface-hub>=2", "tokenizers>=0.23,<1"],
        "s3": ["s3fs>=2026.1"],
    },
}

FULL = READER | {
    "name": "seqmill",
    "description": "Turns raw text into shuffled, sharded TFRecords and reads mixtures of them.",
    "install_requires": [
        *READER["install_requires"],
        "apache-beam~=2.79.0",  # pipelines/local_runner.py uses its private parts
        "babel>=2.17",
        "cloudpickle~=3.1.0",  # user_code/shipping.py unpacks its private parts
        "llvmlite>=0.50",
        "numba>=0.68",
        "packaging>=24",
        "tensorflow~=2.21.0",
        f"tensorflow-transform~=1.21.0; {HAS_TFX_WHEELS}",
    ],
    "extras_require": {
        **READER["extras_require"],
        "dask": ["dask[distributed]>=2026.1"],
        "gcp": [*READER["extras_require"]["gcp"], "apache-beam[gcp]~=2.79.0"],
        "seqio": ["seqio==0.0.20"],
    },
}

if __name__ == "__main__":
    setup(**FULL)
