"""Rows for an encoder-decoder model, such as T5."""

from seqmill.columns.examples import Examples
from seqmill.converters.base import Lengths
from seqmill.converters.row_converter import Arrays, PadIds, RowConverter
from seqmill.converters.row_grid import Rows
from seqmill.options import options


@options
class EncDecFeatureConverter(RowConverter):
    """Gives `inputs` to the encoder and `targets` to the decoder."""

    task_features = ("inputs", "targets")

    pack: bool = True

    def _arrays(self, examples: Examples, lengths: Lengths, pad_ids: PadIds) -> Arrays:
        inputs = examples.ids("inputs"), lengths["inputs"]
        targets = examples.ids("targets"), lengths["targets"]
        grid = self._grid(inputs, targets)
        encoder = Rows(grid, *inputs, pad_ids["inputs"])
        return {
            "encoder_input_tokens": encoder.tokens,
            **self._segments("encoder", encoder),
            **self._decoder_arrays(Rows(grid, *targets, pad_ids["targets"])),
        }
