# One image for every role. Jobs run in it too, so add their tools in an image that starts FROM this one.
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY seams seams
COPY api api
COPY cli cli
COPY scheduler scheduler
COPY workers workers
RUN python -m venv /opt/seams && /opt/seams/bin/pip install --no-cache-dir -c constraints.txt ".[mcp,otel]"

FROM python:3.11-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home seams \
    && install -d -o seams -g seams -m 700 /var/lib/seams /workspaces \
    && ln -s /opt/seams/bin/seams /usr/local/bin/seams
COPY --from=build /opt/seams /opt/seams
ENV SEAMS_HOME=/var/lib/seams
USER 10001
WORKDIR /home/seams
EXPOSE 7326
# A keeper detaches from its worker, so process 1 must be one that reaps.
ENTRYPOINT ["tini", "--", "seams"]
CMD ["--help"]
