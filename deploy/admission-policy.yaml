# Windlass acts with its own, unlimited rights unless an installation names an account. This policy
# keeps the right to write an installation from being a way to become cluster admin.
# Needs Kubernetes 1.30 or later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: windlass-authors
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [windlass.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE, DELETE]
      resources: [controllerinstallations, fleetinstallations, memberclusters, catalogs]
  matchConditions:
  # Windlass's own account passes here, wherever it is deployed.
  - name: not-cluster-admin
    expression: "!authorizer.group('*').resource('*').check('*').allowed()"
  # The garbage collector removes its own finalizer after a foreground or orphaning delete, and
  # deletes the children of a fleet that is gone. It runs under the second name when the controller
  # manager does not use an account for each controller.
  - name: not-garbage-collector
    expression: >-
      !(request.userInfo.username in
      ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager'])
  variables:
  - name: installation
    expression: request.resource.resource == 'controllerinstallations'
  # The old object counts too, or an author could take over an installation by naming their account.
  - name: specs
    expression: >-
      variables.installation ? [object, oldObject].filter(o, o != null).map(o, o.spec) : []
  validations:
  - expression: variables.installation
    reason: Forbidden
    messageExpression: "'only a cluster admin may write ' + request.resource.resource"
  - expression: variables.specs.all(s, has(s.serviceAccount))
    reason: Forbidden
    message: only a cluster admin may write an installation that has no spec.serviceAccount
  - expression: variables.specs.all(s, !has(s.cluster))
    reason: Forbidden
    message: only a cluster admin may write an installation that has a spec.cluster
  - expression: >-
      variables.specs.all(s, !has(s.serviceAccount) || authorizer.group('').resource('serviceaccounts')
      .namespace(s.serviceAccount['namespace']).name(s.serviceAccount.name).check('impersonate').allowed())
    reason: Forbidden
    message: the author needs the verb impersonate on spec.serviceAccount, both before and after the change
  # A claim keeps everyone from deleting the group's CRDs.
  - expression: >-
      !variables.installation || object == null
      || object.spec.?claims.orValue([]).all(group, oldObject != null && group in oldObject.spec.?claims.orValue([]))
      || authorizer.group('apiextensions.k8s.io').resource('customresourcedefinitions').check('update').allowed()
    reason: Forbidden
    message: to add to spec.claims, the author needs the verb update on customresourcedefinitions
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: windlass-authors
spec:
  policyName: windlass-authors
  validationActions: [Deny]
