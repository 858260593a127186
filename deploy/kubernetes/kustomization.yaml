apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [store.yaml, server.yaml, trainer.yaml]
configMapGenerator:
  - name: marginserve-recipes
    files: [recipes.toml]
labels:
  - pairs: {app.kubernetes.io/name: marginserve}
    includeSelectors: true
