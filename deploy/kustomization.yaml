apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crds
- namespace.yaml
- rbac.yaml
- admission-policy.yaml
- deployment.yaml
- disruption-budget.yaml
- service.yaml
labels:
- pairs: {app.kubernetes.io/name: windlass}
# Set newName to the image that you have pushed. scripts/release does that for its install.yaml.
images:
- name: windlass
  newTag: 0.3.0
