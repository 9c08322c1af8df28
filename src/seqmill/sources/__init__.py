"""Sources: where a task's records come from."""

from seqmill.sources.base import DataSource
from seqmill.sources.csv import CsvDataSource
from seqmill.sources.function import FunctionDataSource
from seqmill.sources.hugging_face import HuggingFaceDataSource
from seqmill.sources.jsonl import JsonLinesDataSource
from seqmill.sources.parallel import ParallelDataSource
from seqmill.sources.parquet import ParquetDataSource
from seqmill.sources.text import TextLineDataSource
from seqmill.sources.tfds import TfdsDataSource
from seqmill.sources.tfexample import TFExampleDataSource
from seqmill.sources.tsv import TsvDataSource
from seqmill.sources.whole_files import WholeFileDataSource

SOURCE_TYPES: dict[str, type[DataSource]] = {
    "text": TextLineDataSource,
    "tsv": TsvDataSource,
    "csv": CsvDataSource,
    "jsonl": JsonLinesDataSource,
    "parquet": ParquetDataSource,
    "tfexample": TFExampleDataSource,
    "tfds": TfdsDataSource,
    "huggingface": HuggingFaceDataSource,
    "parallel": ParallelDataSource,
    "files": WholeFileDataSource,
    "function": FunctionDataSource,
}
