apiVersion: batch/v1
kind: CronJob
metadata:
  name: marginserve-trainer
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A version that the gate holds back fails the job. A second try would find nothing changed, and hide that.
      backoffLimit: 0
      activeDeadlineSeconds: 21600
      template:
        metadata:
          labels: {app.kubernetes.io/component: trainer}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001  # So that it can write to a new volume.
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: trainer
              image: marginserve
              args: [train]
              env:
                - {name: MARGINSERVE_RECIPES, value: /recipes/recipes.toml}
                - {name: NUMBA_CACHE_DIR, value: /tmp/compiled}
              resources:
                # Training holds the file in memory, and starts a thread for each CPU of the limit.
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: models, mountPath: /models}
                - {name: recipes, mountPath: /recipes, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: models
              persistentVolumeClaim: {claimName: marginserve-models}
            - name: recipes
              configMap: {name: marginserve-recipes}
            - name: tmp
              emptyDir: {}
