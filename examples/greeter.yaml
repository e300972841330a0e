# Installs the controller in greeter/. Build its image first, and load it into the cluster:
#   docker build -t localhost/greeter:1.0.0 --target greeter .
apiVersion: windlass.dev/v1
kind: ControllerInstallation
metadata:
  name: greeter
spec:
  namespace: greeter-system
  version: 1.0.0
  controllers:
  - name: greeter
    image: localhost/greeter:1.0.0
    env:
    - {name: GREETING, value: Hello}
  rbac:
    # Rights on Greetings come with the CRD. The finalizer also leaves a farewell ConfigMap.
    rules:
    - apiGroups: [""]
      resources: [configmaps]
      verbs: [create]
  crds:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: greetings.example.windlass.dev
    spec:
      group: example.windlass.dev
      scope: Namespaced
      names: {kind: Greeting, plural: greetings, singular: greeting}
      versions:
      - name: v1
        served: true
        storage: true
        subresources:
          status: {}
        additionalPrinterColumns:
        - {name: Message, type: string, jsonPath: .status.message}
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
