# From the repository's root: docker build --file deploy/Dockerfile --tag cogreview .
FROM python:3.14-slim-trixie

WORKDIR /source
COPY requirements.txt ./
RUN pip install --no-cache-dir --requirement requirements.txt
COPY pyproject.toml requirements-dev.txt README.md LICENSE ./
COPY modeling modeling
COPY reviewapp reviewapp
RUN pip install --no-cache-dir --no-deps . \
    && useradd --uid 10001 --home-dir /var/lib/cogreview cogreview \
    && install -d -o cogreview -m 700 /var/lib/cogreview /var/backups/cogreview

USER 10001
WORKDIR /var/lib/cogreview
ENV COGREVIEW_DATA_DIR=/var/lib/cogreview/data COGREVIEW_MODELS_DIR=/var/lib/cogreview/models
EXPOSE 8000
ENTRYPOINT ["cogreview"]
CMD ["serve", "--host", "0.0.0.0"]
