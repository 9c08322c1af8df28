"""Rows for an encoder-decoder model, such as T5."""

from seqmill.columns.examples import Examples
from seqmill.converters.base import Lengths
from seqmill.converters.row_converter import Arrays, RowConverter, Specials
from seqmill.converters.row_grid import Rows, Segments
from seqmill.options import options


@options
class EncDecFeatureConverter(RowConverter):
    """Gives `inputs` to the encoder and `targets` to the decoder."""

    task_features = ("inputs", "targets")

    pack: bool = True

    def _arrays(self, examples: Examples, lengths: Lengths, specials: Specials) -> Arrays:
        inputs, special = Segments.of_examples(examples.ids("inputs")), specials["targets"]
        targets, first_ids = self._for_decoder(
            Segments.of_examples(examples.ids("targets")), special
        )
        grid = self._grid((inputs, lengths["inputs"]), (targets, lengths["targets"]))
        encoder = Rows(grid, inputs, lengths["inputs"], specials["inputs"].pad)
        decoder = Rows(grid, targets, lengths["targets"], special.pad)
        return {
            "encoder_input_tokens": encoder.tokens,
            **self._segments("encoder", encoder),
            **self._decoder_arrays(decoder, first_ids, special),
            **self._task_ids(examples, decoder),
        }
