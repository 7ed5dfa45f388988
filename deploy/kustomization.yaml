# kubectl apply -k deploy/
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes.yaml
# The name gets a hash of the content, so a changed file rolls the pods one by one.
configMapGenerator:
  - name: keras-pain-config
    files: [models.config, batching.config, monitoring.config]
