# The release after greeter.yaml: Greetings are stored at v2, and the controller converts them.
# Its webhook needs a certificate for greeter.greeter-system.svc in the Secret greeter-system/greeter-tls,
# and that certificate's authority, in base64, in place of CA_BUNDLE.
apiVersion: windlass.dev/v1
kind: ControllerInstallation
metadata:
  name: greeter
spec:
  namespace: greeter-system
  version: 2.0.0
  onFailure: Rollback
  timeout: 2m
  controllers:
  - name: greeter
    image: localhost/greeter:2.0.0
    env:
    - {name: GREETING, value: Howdy}
    - {name: CERTIFICATES, value: /tls}
  rbac:
    rules:
    - apiGroups: [""]
      resources: [configmaps]
      verbs: [create]
  sources:
  - inline:
    - apiVersion: v1
      kind: Service
      metadata: {name: greeter}
      spec:
        selector: {app.kubernetes.io/name: greeter}
        ports: [{port: 443, targetPort: 9443}]
  patches:
  - target: {kind: Deployment}
    patch:
    - {op: add, path: /spec/strategy, value: {type: Recreate}}
    - {op: add, path: /spec/template/spec/volumes, value: [{name: tls, secret: {secretName: greeter-tls}}]}
    - {op: add, path: /spec/template/spec/containers/0/volumeMounts, value: [{name: tls, mountPath: /tls}]}
  crds:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: greetings.example.windlass.dev
    spec:
      group: example.windlass.dev
      scope: Namespaced
      names: {kind: Greeting, plural: greetings, singular: greeting}
      conversion:
        strategy: Webhook
        webhook:
          conversionReviewVersions: [v1]
          clientConfig:
            service: {namespace: greeter-system, name: greeter, path: /convert}
            caBundle: CA_BUNDLE
      versions:
      - name: v1
        served: true
        storage: false
        subresources:
          status: {}
        schema:
          openAPIV3Schema:
            type: object
            required: [spec]
            properties:
              spec:
                type: object
                required: [name]
                properties:
                  name: {type: string, description: Whom to greet.}
              status:
                type: object
                properties:
                  message: {type: string, description: The greeting.}
                  conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      - name: v2
        served: true
        storage: true
        subresources:
          status: {}
        schema:
          openAPIV3Schema:
            type: object
            required: [spec]
            properties:
              spec:
                type: object
                required: [recipient]
                properties:
                  recipient: {type: string, description: Whom to greet.}
              status:
                type: object
                properties:
                  message: {type: string, description: The greeting.}
                  conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
