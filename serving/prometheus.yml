scrape_configs:
  - job_name: classifier
    scrape_interval: 15s
    metrics_path: /metrics
    static_configs:
      - targets: ["classifier:8501"]
