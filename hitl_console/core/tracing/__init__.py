"""OpenTelemetry traces. Only `sdk` and `export` import OpenTelemetry, and only if it is asked for."""
