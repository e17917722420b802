FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/hitl && /opt/hitl/bin/pip install --no-cache-dir ".[claude,gemini,mcp,otel]"

FROM python:3.11-slim
COPY --from=build /opt/hitl /opt/hitl
RUN useradd --create-home --uid 10001 hitl
ENV PATH=/opt/hitl/bin:$PATH HITL_DATA_DIR=/home/hitl/data HITL_AGENTS=/agents PYTHONUNBUFFERED=1
USER hitl
WORKDIR /home/hitl
EXPOSE 8000
ENTRYPOINT ["hitl-console"]
CMD ["web", "--host", "0.0.0.0", "--port", "8000"]
