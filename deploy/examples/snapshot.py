#!/usr/bin/python3
"""Saves the last seconds of a host's recording as perf.data, through profd's gRPC API.

Generate the modules first (on Debian, with python3-grpcio and python3-protobuf installed):

    mkdir -p build/python
    protoc -Iproto --python_out=build/python --grpc_out=build/python \\
        --plugin=protoc-gen-grpc=/usr/bin/grpc_python_plugin proto/profd/v1/*.proto
    sudo PYTHONPATH=build/python deploy/examples/snapshot.py --seconds 30 perf.data
"""

import argparse
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import grpc
from profd.v1 import profiler_pb2_grpc, snapshot_pb2


def save_snapshot(channel: grpc.Channel, seconds: int, output: Path) -> None:
    request = snapshot_pb2.SnapshotRequest(format=snapshot_pb2.FORMAT_PERF)
    request.window.last.FromSeconds(seconds)
    checksum = hashlib.sha256()
    summary = None
    # The file gets its name only once the summary has shown it to be whole.
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        partial = Path(folder) / output.name
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            for part in profiler_pb2_grpc.ProfilerStub(channel).Snapshot(request, timeout=300):
                if part.HasField("summary"):
                    summary = part.summary
                checksum.update(part.chunk)
                file.write(part.chunk)
        if summary is None or summary.sha256 != checksum.hexdigest():
            sys.exit("the snapshot arrived damaged")
        os.replace(partial, output)
    holes = len(summary.coverage.holes)
    print(f"{output}: {summary.samples} samples from {summary.host.hostname}, {holes} holes")


def main() -> None:
    parser = argparse.ArgumentParser(description="Saves profd's last seconds as perf.data.")
    parser.add_argument("--socket", default="/run/profd/profd.sock")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    # For TCP, use grpc.secure_channel with grpc.ssl_channel_credentials(ca, key, certificate).
    with grpc.insecure_channel(f"unix:{options.socket}") as channel:
        try:
            save_snapshot(channel, options.seconds, options.output)
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
