# Two workers. For more, raise `completions` and `parallelism`, and list each one in TF_CONFIG.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainer
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 6
  template:
    metadata:
      labels:
        app: trainer
    spec:
      subdomain: trainer # With the service, this names the pods trainer-0.trainer, trainer-1.trainer and so on.
      restartPolicy: Never # When one worker fails the others exit too, and the job replaces them all.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      containers:
        - name: trainer
          image: registry.example.com/trainer:1 # Yours, with keras-mvn installed and this folder in its working one.
          # For checkpoints, run instead: [keras-mvn, train, /data/tickets.csv, -o, /data/tickets.keras]
          command: [python, trainers/multi_worker.py, /data/tickets.csv, /data/tickets.keras]
          env:
            - name: WORKER_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["trainer-0.trainer:2222", "trainer-1.trainer:2222"]},
                "task": {"type": "worker", "index": $(WORKER_INDEX)}}
          ports:
            - { name: workers, containerPort: 2222 }
          resources:
            requests: { cpu: "4", memory: 4Gi }
            limits: { memory: 8Gi } # Add `nvidia.com/gpu: 1` for a GPU in each worker.
          volumeMounts:
            - { name: data, mountPath: /data }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: training-data # Yours, which all workers can mount at once.
---
apiVersion: v1
kind: Service
metadata:
  name: trainer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: trainer
  ports:
    - { name: workers, port: 2222 }
