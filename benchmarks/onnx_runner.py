"""Run ONNX models on pickled inputs. It imports only NumPy and onnxruntime.

Usage: python onnx_runner.py DIRECTORY
"""

import pickle
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

_TIMED_ROWS = 50


def run_model(path: Path, inputs: dict[str, np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the (rows, 3) outputs, and the median CPU seconds for one row on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, durations = onnxruntime.InferenceSession(path, options), []
    for index in range(_TIMED_ROWS):
        row = {name: values.take([index], mode="wrap") for name, values in inputs.items()}
        start = time.process_time()
        session.run(None, row)
        durations.append(time.process_time() - start)
    return np.column_stack(session.run(None, inputs)), float(np.median(durations))


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    model_inputs = pickle.loads((directory / "inputs.pickle").read_bytes())
    results = {path.stem: run_model(path, model_inputs) for path in directory.glob("*.onnx")}
    (directory / "results.pickle").write_bytes(pickle.dumps(results))
