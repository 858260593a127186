"""ONNX Runtime behind FastAPI, with Prometheus metrics. For uvicorn: `fastapi_app:app`."""

from fastapi import FastAPI
from onnx_models import predict
from prometheus_fastapi_instrumentator import Instrumentator
from pydantic import BaseModel


class Rows(BaseModel):
    instances: list[list[float]]


class Answers(BaseModel):
    labels: list[int]
    scores: list[float]


app = FastAPI()
Instrumentator().instrument(app).expose(app)


@app.post("/predict/{name}")
async def predict_rows(name: str, rows: Rows) -> Answers:
    """A coroutine, which spares it FastAPI's hop to a thread."""
    return Answers(**predict(name, rows.instances))
