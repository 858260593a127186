apiVersion: apps/v1
kind: Deployment
metadata:
  name: marginserve
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/component: server}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # They would add variables that start with MARGINSERVE_.
      terminationGracePeriodSeconds: 40  # The sleep below, and the 30 that requests in flight get.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: marginserve
          args: [serve]
          env:
            # The default follows the CPU limit. The memory below is for one.
            - {name: MARGINSERVE_WORKERS, value: "1"}
            - name: MARGINSERVE_API_KEYS
              valueFrom:
                secretKeyRef: {name: marginserve, key: api-keys}
          ports:
            - {name: http, containerPort: 8000}
          resources:
            # A worker stays under 900 MB, and the rest is for models. Loading them and scrapes run in other threads.
            requests: {cpu: "1", memory: 1536Mi}
            limits: {cpu: "2", memory: 1536Mi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # New connections keep coming until every node has heard that the pod is leaving.
            preStop:
              sleep: {seconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: marginserve-models}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: marginserve
spec:
  selector: {app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: marginserve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: marginserve}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: marginserve
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: server}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # Pods that wait for a first model must not block a node's drain.
