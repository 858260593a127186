"""The ONNX models in the working folder, each on one thread."""

from pathlib import Path

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
SESSIONS = {path.stem: onnxruntime.InferenceSession(path, options) for path in Path().glob("*.onnx")}


def predict(name, rows):
    labels, scores = SESSIONS[name].run(None, {"X": np.array(rows, np.float32)})
    return {"labels": labels.tolist(), "scores": scores[:, -1].tolist()}
