apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - wattsched.yaml
images:
  # Where you pushed the image.
  - name: wattsched
    newName: wattsched
  # Your cluster's version.
  - name: registry.k8s.io/kube-scheduler
    newTag: v1.34.3
