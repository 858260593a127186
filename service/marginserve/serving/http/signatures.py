"""A model's inputs and outputs as tensors, in the words of each protocol."""

from typing import Any

from marginserve.core.model import Model
from marginserve.serving.http.writing.columns import datatype_of, outputs_of

_TENSORFLOW_TYPES = {"FP64": "DT_DOUBLE", "INT64": "DT_INT64", "BOOL": "DT_BOOL", "BYTES": "DT_STRING"}


def open_inference_signature(model: Model) -> dict[str, list[dict[str, Any]]]:
    inputs = [{"name": "features", "datatype": "FP64", "shape": [-1, model.features.count]}]
    if model.features.spelled:
        inputs = [
            {
                "name": kind.names[at],
                "datatype": "BOOL" if kind.describe(at)["type"] == "boolean" else kind.tensor_type,
                "shape": [-1],
            }
            for kind, at in model.features
        ]
    outputs = [
        {"name": name, "datatype": datatype_of(values), "shape": [-1, *values.shape[1:]]}
        for name, values in outputs_of(model.sample_prediction).items()
    ]
    return {"inputs": inputs, "outputs": outputs}


def tensorflow_signature(model: Model) -> dict[str, Any]:
    """A SignatureDef, as protobuf writes it in JSON: whole numbers are strings."""
    sides = {
        side: {
            tensor["name"]: {
                "dtype": _TENSORFLOW_TYPES[tensor["datatype"]],
                "tensor_shape": {
                    "dim": [{"size": str(size), "name": ""} for size in tensor["shape"]],
                    "unknown_rank": False,
                },
                "name": f"{tensor['name']}:0",
            }
            for tensor in tensors
        }
        for side, tensors in open_inference_signature(model).items()
    }
    return sides | {"method_name": "tensorflow/serving/predict"}
