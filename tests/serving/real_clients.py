"""Run by test_protocols, with the Python that has tritonclient and kserve."""

import asyncio
import json
import sys

import kserve
import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

address, rows, found = f"127.0.0.1:{sys.argv[1]}", np.float32([[4.5, 3.25], [6, 3]]), {}


def tensor(name, values):
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values)


with triton.InferenceServerClient(address) as client:
    found["health"] = [client.is_server_live(), client.is_server_ready(), client.is_model_ready("iris-svm", "1")]
    result = client.infer("iris-svm", [tensor(client.get_model_metadata("iris-svm")["inputs"][0]["name"], rows)])
    found["triton"] = result.as_numpy("score").tolist()
    found["labels"] = [label.decode() for label in result.as_numpy("label")]
    result = client.infer("iris-svm", [tensor("x", rows)], request_compression_algorithm="gzip")
    found["triton gzip"] = result.as_numpy("score").tolist()
    columns = {
        "age": np.int32([30]),
        "income": np.float64([np.nan]),
        "plan": np.array(["café"], object),
        "member": np.bool_([1]),
    }
    found["categories"] = (
        client.infer("churn", [tensor(*column) for column in columns.items()]).as_numpy("score").tolist()
    )
    try:
        client.infer("iris-svm", [tensor("x", np.ones((1, 3)))])
    except InferenceServerException as error:
        found["error"] = error.message()


async def call_kserve():
    url = f"http://{address}"
    v1, v2 = kserve.InferenceRESTClient(), kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
    for each in (v1, v2):
        found["health"] += [await each.is_server_live(url), await each.is_model_ready(url, "iris-svm")]
    found["health"].append(await v2.is_server_ready(url))
    reply = await v1.infer(url, {"instances": rows.tolist()}, model_name="iris-svm")
    found["kserve v1"] = [each["score"] for each in reply["predictions"]]
    single = kserve.InferInput("x", [2, 2], "FP32")
    single.set_data_from_numpy(rows)
    reply = await v2.infer(url, kserve.InferRequest("iris-svm", [single]), model_name="iris-svm")
    found["kserve v2"] = reply.get_output_by_name("score").as_numpy().tolist()
    await asyncio.gather(v1.close(), v2.close())


asyncio.run(call_kserve())
print(json.dumps(found))
