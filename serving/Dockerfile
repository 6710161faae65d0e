# docker build --build-context versions=models/tickets --tag classifier serving
# Without that context the image holds no model, and expects one to be mounted.
FROM scratch AS versions

FROM tensorflow/serving:2.20.0
ENV MODEL_NAME=classifier
COPY --chown=65534 batching.config monitoring.config /config/
COPY --chown=65534 --from=versions / /models/classifier/
USER 65534
CMD [ \
    "--tensorflow_intra_op_parallelism=1", \
    "--enable_batching=true", \
    "--batching_parameters_file=/config/batching.config", \
    "--monitoring_config_file=/config/monitoring.config" \
]
