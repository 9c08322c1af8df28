"""The converter for callers that must name one and want examples as they are."""

from seqmill.columns.examples import Column, Examples
from seqmill.converters.base import FeatureConverter, Features, Lengths


class PassThroughFeatureConverter(FeatureConverter):
    """Neither pads nor packs, whatever the options of the other converters say."""

    def __init__(self, **unused_options: object) -> None:
        pass

    @property
    def row_per_example(self) -> bool:
        return True

    def convert(
        self, examples: Examples, lengths: Lengths, features: Features
    ) -> dict[str, Column]:
        return examples.columns
