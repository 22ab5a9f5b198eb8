# One image for every role. Jobs run in it too, so add their tools in an image that starts FROM this one.
# BASE is any Debian with Python 3.11 or newer as `python`.
ARG BASE=docker.io/library/python:3.11-slim

FROM $BASE AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
# The dependencies first, so that a change to the source does not fetch them again.
RUN python -m venv /opt/seams \
    && python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
e = p['optional-dependencies']; print(*p['dependencies'], *e['mcp'], *e['otel'], *e['acp'], sep='\n')" > requirements.txt \
    && /opt/seams/bin/pip install --no-cache-dir -c constraints.txt -r requirements.txt
COPY seams seams
COPY api api
COPY cli cli
COPY scheduler scheduler
COPY workers workers
RUN /opt/seams/bin/pip install --no-cache-dir -c constraints.txt ".[mcp,otel,acp]"

FROM $BASE
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home seams \
    && install -d -o seams -g seams -m 700 /var/lib/seams /workspaces \
    && ln -s /opt/seams/bin/seams /usr/local/bin/seams
COPY --from=build /opt/seams /opt/seams
ENV SEAMS_HOME=/var/lib/seams
# A worker that is started as root takes `--job-user seams`, and needs another SEAMS_HOME.
USER 10001
WORKDIR /home/seams
EXPOSE 7326
# A keeper detaches from its worker, so process 1 must be one that reaps.
ENTRYPOINT ["tini", "--", "seams"]
CMD ["--help"]
