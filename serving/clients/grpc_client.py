"""Classifies texts over TF Serving's gRPC API, with tensorflow-serving-api. Prints a JSON line for each."""

import argparse
import json
import sys

import grpc
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--server", default="127.0.0.1:8500")
    parser.add_argument("--model", default="classifier")
    args = parser.parse_args()

    request = PredictRequest(model_spec={"name": args.model}, inputs={"text": tf.make_tensor_proto(args.texts)})
    try:
        with grpc.insecure_channel(args.server) as channel:
            outputs = PredictionServiceStub(channel).Predict(request, timeout=30).outputs
    except grpc.RpcError as error:
        sys.exit(f"Error from {args.server}: {error.details()}")
    labels, confidences = (tf.make_ndarray(outputs[name]).tolist() for name in ("label", "confidence"))
    for label, confidence in zip(labels, confidences, strict=True):
        print(json.dumps({"label": label.decode(), "confidence": confidence}, ensure_ascii=False))


if __name__ == "__main__":
    main()
