"""ONNX Runtime behind Granian's own interface, with no framework and no metrics. For granian: `granian_app:app`."""

import msgspec
from onnx_models import predict


class Rows(msgspec.Struct):
    instances: list[list[float]]


decode = msgspec.json.Decoder(Rows).decode


async def app(scope, protocol):
    answers = predict(scope.path.rpartition("/")[2], decode(await protocol.read()).instances)
    protocol.write_bytes(200, [("content-type", "application/json")], msgspec.json.encode(answers))
