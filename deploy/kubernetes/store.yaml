apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: marginserve-models
spec:
  # Every node mounts it. Its file system must have flock and atomic renames, as NFS 4 and CephFS do.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
