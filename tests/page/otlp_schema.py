"""Reads one OTLP request by the official schema, and prints it as JSON.

Usage: otlp_schema.py metrics|logs CONTENT-TYPE <BODY
It runs in the environment of opentelemetry-proto, and fails on any field that is not in the schema.
"""

import sys

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

signal, content_type = sys.argv[1:]
request = {"metrics": ExportMetricsServiceRequest, "logs": ExportLogsServiceRequest}[signal]()
body = sys.stdin.buffer.read()
if content_type == "application/json":
    json_format.Parse(body, request)
else:
    request.ParseFromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "a field is unknown, or has the wrong wire type"
print(json_format.MessageToJson(request))
