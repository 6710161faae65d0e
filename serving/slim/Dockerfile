# `keras-mvn serve` without TensorFlow. From the repository's root:
#   docker build --file serving/slim/Dockerfile --tag keras-mvn-slim .
# The image holds no model, and expects a folder with classifier.keras to be mounted at /models.
FROM python:3.14-slim

WORKDIR /source
COPY serving/slim/requirements.txt ./
RUN pip install --no-cache-dir --requirement requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY keras_mvn keras_mvn
RUN pip install --no-cache-dir --no-deps .

WORKDIR /models
USER 65534
EXPOSE 8501
ENTRYPOINT ["keras-mvn"]
CMD ["serve", "classifier.keras", "--host", "0.0.0.0"]
