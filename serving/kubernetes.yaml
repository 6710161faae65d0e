apiVersion: apps/v1
kind: Deployment
metadata:
  name: classifier
spec:
  selector:
    matchLabels:
      app: classifier
  template:
    metadata:
      labels:
        app: classifier
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      containers:
        - name: classifier
          image: registry.example.com/classifier:1 # Yours, built from the Dockerfile with the model inside.
          # The server counts the node's cores, not the pod's. Flags here replace the image's, so all are repeated.
          args:
            - --tensorflow_intra_op_parallelism=1
            - --enable_batching=true
            - --batching_parameters_file=/config/batching.config
            - --monitoring_config_file=/config/monitoring.config
            - --tensorflow_inter_op_parallelism=2
          ports:
            - { name: grpc, containerPort: 8500 }
            - { name: rest, containerPort: 8501 }
          resources:
            requests: { cpu: "2", memory: 512Mi }
            limits: { memory: 1Gi }
          # Metadata needs a loaded model, whereas the status page answers 200 in any state.
          startupProbe:
            httpGet: { path: /v1/models/classifier/metadata, port: rest }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /v1/models/classifier/metadata, port: rest }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: { port: grpc }
            periodSeconds: 10
          lifecycle:
            preStop: # Keep answering until the service has stopped sending requests here.
              exec: { command: [sleep, "10"] }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: classifier
spec:
  type: ClusterIP
  selector:
    app: classifier
  ports:
    - { name: grpc, port: 8500, targetPort: grpc }
    - { name: rest, port: 8501, targetPort: rest }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: classifier
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: classifier }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
