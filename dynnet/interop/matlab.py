"""Import MATLAB's shallow `network` objects.

The graph is first written down in MATLAB's normalised units, then rewritten exactly into the
user's, and last its open feedback loops are closed.
"""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dynnet.errors import ModelError, ModelWarning, checked_keywords
from dynnet.interop.matlab_file import Saved, read_network
from dynnet.interop.matlab_processing import Processing, read_processing, read_size, unsupported
from dynnet.model.files import parse_spec, to_document
from dynnet.model.spec import FORMAT_VERSION, ModelSpec
from dynnet.model.transfers import find_transfer
from dynnet.network.network import Network
from dynnet.network.scaling import rescale

_COMBINE = {"netsum": "sum", "netprod": "product"}


@checked_keywords
def import_matlab(path: str | PathLike[str], variable: str | None = None) -> Network:
    """Read a `network` object from a .mat file. MATLAB needn't be installed.

    The result takes and gives data in the user's units, and starts from MATLAB's default state.
    An open-loop NARX comes in closed: `predict` gives its open-loop output, and `simulate` that of
    `closeloop(net)`. Where the file holds several networks, `variable` names one.
    """
    try:
        graph = _Graph(read_network(Path(path), variable))
        return Network(parse_spec(to_document(graph.closed(graph.in_raw_units()))))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


class _Graph:
    """A saved network as the parts of a model document, in normalised units."""

    def __init__(self, net: Saved) -> None:
        self.net = net
        self.inputs: dict[str, dict[str, Any]] = {}
        self.layers: dict[str, dict[str, Any]] = {}
        self.weights: list[dict[str, Any]] = []
        self.outputs: list[str] = []
        self.processing: dict[str, Processing] = {}
        # Output layers whose readers take the added final layer instead, which measurements reach.
        self.read_as: dict[str, str] = {}
        # Each open-loop feedback input, with its output and the rows by which that leads it.
        self.feedback: dict[str, tuple[str, int]] = {}

        inputs, layers = net["numInputs"].count(), net["numLayers"].count()
        self.has_bias = net["biasConnect"].vector(layers)
        self.layer_connect = net["layerConnect"].matrix(layers, layers)
        for j in range(inputs):
            self.add_input(j)
        for i in range(layers):
            self.add_layer(i)
        for i in np.flatnonzero(net["outputConnect"].vector(layers)).tolist():
            self.add_output(i)
        for i, j in np.argwhere(net["inputConnect"].matrix(layers, inputs) if inputs else []):
            self.connect(f"input{j + 1}", i, net["inputWeights"].cell(i, j), net["IW"].cell(i, j))
        for i, j in np.argwhere(self.layer_connect):
            source = self.read_as.get(f"layer{j + 1}", f"layer{j + 1}")
            self.connect(source, i, net["layerWeights"].cell(i, j), net["LW"].cell(i, j))

    def add_input(self, j: int) -> None:
        name = f"input{j + 1}"
        processing = read_processing(self.net["inputs"].cell(j), is_output=False)
        self.processing[name] = processing
        self.inputs[name] = {"size": processing.size, **_columns(name, processing.size)}
        if processing.units.offset.any():
            # MATLAB's default Xi is zero in raw units, and its default Ai in normalised ones.
            self.inputs[name]["initial"] = processing.units.offset.tolist()

    def add_layer(self, i: int) -> None:
        layer = self.net["layers"].cell(i)
        size, transfer, combine = read_size(layer), layer["transferFcn"], layer["netInputFcn"]
        if combine.text() not in _COMBINE:
            raise unsupported(combine, "dynnet reads netsum and netprod.")
        try:
            transfer_name = find_transfer(transfer.text()).name
        except ModelError:
            remedy = "If it acts on each unit alone, define it with dn.register_transfer first."
            raise unsupported(transfer, remedy) from None
        self.layers[f"layer{i + 1}"] = {
            "size": size,
            "transfer": transfer_name,
            "combine": _COMBINE[combine.text()],
            "bias": self.bias(i, size) if self.has_bias[i] else False,
        }

    def bias(self, i: int, size: int) -> dict[str, Any]:
        values, learn = self.net["b"].cell(i).vector(size), self.net["biases"].cell(i)["learn"]
        return {"values": values, "trainable": bool(learn.number())}

    def add_output(self, i: int) -> None:
        name, output = f"layer{i + 1}", self.net["outputs"].cell(i)
        layer, processing = self.layers[name], read_processing(output, is_output=True)
        if len(processing.kept) != layer["size"]:
            raise output.damaged(f"has {len(processing.kept)} rows for {layer['size']} units")
        is_open = output["feedbackMode"].text() == "open"
        folds = layer["transfer"] == "linear" and layer["combine"] == "sum"
        # In open loop, measurements replace the feedback input but not the layer's own delay line.
        has_own_line = is_open and self.layer_connect[:, i].any()
        if processing.removes or (processing.scales and not folds) or has_own_line:
            final = f"output{len(self.outputs) + 1}"
            self.layers[final] = {"size": processing.size, "bias": False}
            self.add_copy(name, final, processing)
            if not is_open:
                self.read_as[name] = final
            name = final
        self.layers[name] |= _columns(name, processing.size)
        self.outputs.append(name)
        self.processing[name] = processing
        if processing.units.offset.any():
            self.require_bias(name)
        if is_open:
            self.add_feedback(output, name)

    def add_feedback(self, output: Saved, name: str) -> None:
        source = f"input{output['feedbackInput'].integer()}"
        if source not in self.inputs or self.inputs[source]["size"] != self.layers[name]["size"]:
            raise output["feedbackInput"].damaged("names no input of the output's size")
        self.feedback[source] = name, output["feedbackDelay"].integer()
        if not self.processing[source].scales_like(self.processing[name]):
            warnings.warn(
                f"{output.place} and its feedback input are scaled differently. predict gives "
                "MATLAB's open-loop output, but simulate feeds the output back in raw units, "
                "where closeloop would skip both scalings.",
                ModelWarning,
                stacklevel=6,
            )

    def connect(self, source: str, i: int, weight: Saved, matrix: Saved) -> None:
        if weight["weightFcn"].text() != "dotprod":
            raise unsupported(weight["weightFcn"], "dynnet reads dotprod only.")
        target, processing = f"layer{i + 1}", self.processing.get(source)
        rows = self.layers[target]["size"]
        columns = len(processing.kept) if processing else self.layers[source]["size"]
        delays = weight["delays"].integers()
        blocks = matrix.matrix(rows, len(delays) * columns).reshape(rows, len(delays), columns)
        values = blocks.transpose(1, 0, 2)[np.argsort(delays)]
        if processing and processing.removes:
            values = values @ processing.selection
        if processing and processing.units.offset.any():
            if self.layers[target]["combine"] == "product":
                # A factor's offset can't go into the product's bias, so the factor gets a layer.
                factor = f"{source}_to_{target}"
                self.layers[factor] = {"size": rows, "bias": False}
                self.add_copy(factor, target)
                target = factor
            self.require_bias(target)
        self.weights.append(
            {
                "from": source,
                "to": target,
                "delays": sorted(delays),
                "values": values,
                "trainable": bool(weight["learn"].number()),
            }
        )

    def add_copy(self, source: str, target: str, processing: Processing | None = None) -> None:
        """Pass a layer on as it is, with zeros in the channels that `processing` removed."""
        if processing and processing.removes:
            values = {"values": processing.selection.T, "trainable": False}
            self.weights.append({"from": source, "to": target, **values})
        else:
            self.weights.append({"from": source, "to": target, "pattern": "identity"})

    def require_bias(self, name: str) -> None:
        """Give an offset somewhere to go. What MATLAB didn't train stays frozen."""
        layer = self.layers[name]
        layer["bias"] = layer["bias"] or {"values": np.zeros(layer["size"]), "trainable": False}

    def in_raw_units(self) -> ModelSpec:
        document = {
            "dynnet": FORMAT_VERSION,
            "name": self.net["name"].text() or None,
            "dt": self.net["sampleTime"].number() or None,
            "inputs": self.inputs,
            "layers": self.layers,
            "weights": self.weights,
            "outputs": self.outputs,
        }
        units = {name: one.units for name, one in self.processing.items() if one.scales}
        # The closed network is parsed too, and gives the warnings that still hold.
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            return rescale(parse_spec(document), units)

    def closed(self, spec: ModelSpec) -> ModelSpec:
        """Feed each output back in place of the input that carried its measurements."""
        weights = []
        for weight in spec.weights:
            source, lead = self.feedback.get(weight.source, (weight.source, 0))
            delays = tuple(delay + lead for delay in weight.delays)
            weights.append(weight.model_copy(update={"source": source, "delays": delays}))
        inputs = {name: one for name, one in spec.inputs.items() if name not in self.feedback}
        return spec.model_copy(update={"inputs": inputs, "weights": tuple(weights)})


def _columns(name: str, size: int) -> dict[str, list[str]]:
    """Columns such as input1_2, where the default would read input12."""
    return {"columns": [f"{name}_{channel + 1}" for channel in range(size)]} if size > 1 else {}
