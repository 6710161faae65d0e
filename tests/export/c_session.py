"""Runs an export through the session loader of TensorFlow's C API, importing neither TensorFlow nor keras-mvn.

Takes each signature's tensor names, as JSON, and then the arguments of `keras_mvn/export/standalone.py`.
"""

import ctypes
import json
import sys
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path

import numpy as np

TF_STRING, STRING_BYTES = 7, 24
ONE_INTRA_OP_THREAD = b"\x10\x01"  # A serialised ConfigProto.


class Output(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


def folder_of(package):
    return Path(find_spec(package).origin).parent


ctypes.CDLL(folder_of("tensorflow") / "libtensorflow_framework.so.2", ctypes.RTLD_GLOBAL)
LIBRARY = ctypes.CDLL(folder_of("tensorflow") / "libtensorflow_cc.so.2", ctypes.RTLD_GLOBAL)


def call(name, *arguments, returns=c_void_p):
    function = getattr(LIBRARY, name)
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def checked(name, *arguments):
    status = call("TF_NewStatus")
    result = call(name, *arguments, status)
    if call("TF_GetCode", status, returns=c_int):
        sys.exit(call("TF_Message", status, returns=c_char_p).decode())
    return result


def string_cells(tensor, count):
    start = call("TF_TensorData", tensor).value
    return [c_void_p(start + STRING_BYTES * index) for index in range(count)]


def to_tensor(strings):
    count = len(strings)
    tensor = call("TF_AllocateTensor", TF_STRING, (c_int64 * 1)(count), 1, c_size_t(STRING_BYTES * count))
    for cell, string in zip(string_cells(tensor, count), strings, strict=True):
        call("TF_StringInit", cell)
        call("TF_StringCopy", cell, string.encode("latin-1"), c_size_t(len(string)))
    return tensor


def to_list(tensor):
    shape = [call("TF_Dim", tensor, axis, returns=c_int64) for axis in range(call("TF_NumDims", tensor, returns=c_int))]
    if call("TF_TensorType", tensor, returns=c_int) != TF_STRING:
        return np.ctypeslib.as_array(call("TF_TensorData", tensor, returns=POINTER(c_float)), shape).tolist()
    strings = [
        ctypes.string_at(call("TF_StringGetDataPointer", cell), call("TF_StringGetSize", cell, returns=c_size_t))
        for cell in string_cells(tensor, np.prod(shape))
    ]
    return np.array([string.decode("latin-1") for string in strings], object).reshape(shape).tolist()


def main(tensor_names, export, requests, answers):
    for library in (folder_of("tensorflow_text") / "python/ops").glob("_*.so"):
        checked("TF_LoadLibrary", bytes(library))
    graph, options, tags = call("TF_NewGraph"), call("TF_NewSessionOptions"), (c_char_p * 1)(b"serve")
    checked("TF_SetConfig", options, ONE_INTRA_OP_THREAD, c_size_t(len(ONE_INTRA_OP_THREAD)))
    session = checked("TF_LoadSessionFromSavedModel", options, None, export.encode(), tags, 1, graph, None)

    def find(name):
        operation, index = name.split(":")
        return Output(call("TF_GraphOperationByName", graph, operation.encode()), int(index))

    outputs = {}
    for signature, strings in json.loads(Path(requests).read_bytes()).items():
        source, wanted = json.loads(tensor_names)[signature]
        fetches, results = (Output * len(wanted))(*map(find, wanted.values())), (c_void_p * len(wanted))()
        feed = (byref(find(source)), byref(to_tensor(strings)), 1)
        checked("TF_SessionRun", session, None, *feed, fetches, results, len(wanted), None, 0, None)
        outputs[signature] = {name: to_list(c_void_p(result)) for name, result in zip(wanted, results, strict=True)}
    Path(answers).write_text(json.dumps(outputs))


if __name__ == "__main__":
    main(*sys.argv[1:])
