# Each document is a group of rows. A row is `NAME: [THERE, BACK, A, B]`: its object is `base` with A, and then with B,
# merged in at `at`. THERE and BACK are the steps from A to B and from B to A. `source` names the functions of Kubernetes
# that the rows follow.
source: SetDefaults_Deployment, ValidateDeploymentStrategy, ValidateDeploymentUpdate
base:
  apiVersion: apps/v1
  kind: Deployment
  spec:
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a, tier: b}}, spec: {containers: [{name: app, image: "a:1"}]}}
at: /spec
rows:
  recreate: [Update, Update, {}, {strategy: {type: Recreate}}]
  recreate-from-empty: [Update, Update, {strategy: {}}, {strategy: {type: Recreate}}]
  recreate-from-typed: [Update, Update, {strategy: {type: RollingUpdate}}, {strategy: {type: Recreate}}]
  recreate-from-tuned: [Update, Update, {strategy: {rollingUpdate: {maxSurge: 2}}}, {strategy: {type: Recreate}}]
  surge: [Update, Update, {}, {strategy: {rollingUpdate: {maxSurge: 2}}}]
  limits: [Update, Update, {}, {replicas: 2, revisionHistoryLimit: 1, progressDeadlineSeconds: 60}]
  selector: [Replace, Replace, {}, {selector: {matchLabels: {tier: b}}}]
  selector-and-strategy: [Replace, Replace, {}, {selector: {matchLabels: {tier: b}}, strategy: {type: Recreate}}]
---
source: SetDefaults_PodSpec, SetDefaults_Volume and its sources, validateVolumeSource, the conversion of PodSpec
base:
  apiVersion: apps/v1
  kind: Deployment
  spec:
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: "a:1"}]}}
at: /spec/template/spec
rows:
  account: [Update, Update, {}, {serviceAccountName: one}]
  alias: [Update, Update, {}, {serviceAccount: one}]
  alias-changed: [Update, Update, {serviceAccount: one}, {serviceAccount: two}]
  account-to-alias: [Update, Update, {serviceAccountName: one}, {serviceAccount: two}]
  pod-defaults: [Update, Update, {}, {dnsPolicy: Default, schedulerName: other, terminationGracePeriodSeconds: 1, securityContext: {runAsUser: 1}}]
  host-network: [Update, Update, {containers: [{name: app, image: "a:1", ports: [{containerPort: 80}]}]}, {hostNetwork: true, containers: [{name: app, image: "a:1", ports: [{containerPort: 80}]}]}]
  volume-unsaid: [Update, Update, {volumes: [{name: v}]}, {volumes: [{name: v, configMap: {name: c}}]}]
  volume-empty: [Update, Update, {volumes: [{name: v, emptyDir: {}}]}, {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]}]
  volume-secret: [Update, Update, {volumes: [{name: v, configMap: {name: c}}]}, {volumes: [{name: v, secret: {secretName: s}}]}]
  volume-host: [Update, Update, {volumes: [{name: v, hostPath: {path: /a}}]}, {volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}]
  volume-downward: [Update, Update, {volumes: [{name: v, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}}]}, {volumes: [{name: v, csi: {driver: a.test}}]}]
  volume-ephemeral: [Update, Update, {volumes: [{name: v, nfs: {server: a, path: /}}]}, {volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}]
  init-latest: [Update, Update, {initContainers: [{name: init, image: a}]}, {initContainers: [{name: init, image: "a:1"}]}]
---
source: SetDefaults_Container, SetDefaults_Probe, SetDefaults_HTTPGetAction, validateHandler, validateEnvVarValueFrom
base:
  apiVersion: apps/v1
  kind: Deployment
  spec:
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: "a:1"}]}}
at: /spec/template/spec/containers/0
rows:
  latest: [Update, Update, {image: "a:latest"}, {}]
  pull-policy: [Update, Update, {image: "a:latest"}, {imagePullPolicy: Never}]
  termination: [Update, Update, {}, {terminationMessagePath: /a, terminationMessagePolicy: FallbackToLogsOnError}]
  probe-exec: [Update, Update, {livenessProbe: {httpGet: {port: 80}}}, {livenessProbe: {exec: {command: [a]}, periodSeconds: 1}}]
  probe-grpc: [Update, Update, {readinessProbe: {tcpSocket: {port: 80}}}, {readinessProbe: {grpc: {port: 80}}}]
  probe-dropped: [Update, Update, {startupProbe: {httpGet: {port: 80}}}, {}]
  lifecycle: [Update, Update, {lifecycle: {preStop: {httpGet: {port: 80}}}}, {lifecycle: {preStop: {exec: {command: [a]}}}}]
  value-from: [Update, Update, {env: [{name: A, value: a}]}, {env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]
  value-source: [Update, Update, {env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}, {env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]}]
  env-from: [Update, Update, {envFrom: [{configMapRef: {name: a}}]}, {envFrom: [{secretRef: {name: a}}]}]
  protocol: [Update, Update, {ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}, {ports: [{containerPort: 53}]}]
  seccomp: [Update, Update, {securityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}}, {securityContext: {seccompProfile: {type: RuntimeDefault}}}]
---
source: SetDefaults_StatefulSet, ValidateStatefulSetSpec, ValidateStatefulSetUpdate
base:
  apiVersion: apps/v1
  kind: StatefulSet
  spec:
    serviceName: a
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a, tier: b}}, spec: {containers: [{name: app, image: "a:1"}]}}
at: /spec
rows:
  on-delete: [Update, Update, {}, {updateStrategy: {type: OnDelete}}]
  typed: [Update, Update, {}, {updateStrategy: {type: RollingUpdate}}]
  retention: [Update, Update, {}, {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}, minReadySeconds: 1}]
  selector: [Replace, Replace, {}, {selector: {matchLabels: {tier: b}}}]
  service: [Replace, Replace, {}, {serviceName: b}]
  parallel: [Replace, Replace, {}, {podManagementPolicy: Parallel}]
  claims: [Replace, Replace, {}, {volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}]
---
source: SetDefaults_DaemonSet, ValidateDaemonSetUpdate
base:
  apiVersion: apps/v1
  kind: DaemonSet
  spec:
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a, tier: b}}, spec: {containers: [{name: app, image: "a:1"}]}}
at: /spec
rows:
  on-delete: [Update, Update, {}, {updateStrategy: {type: OnDelete}}]
  surge: [Update, Update, {}, {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}]
  selector: [Replace, Replace, {}, {selector: {matchLabels: {tier: b}}}]
---
source: ValidateReplicaSetUpdate
base:
  apiVersion: apps/v1
  kind: ReplicaSet
  spec:
    replicas: 0
    selector: {matchLabels: {app: a}}
    template: {metadata: {labels: {app: a, tier: b}}, spec: {containers: [{name: app, image: "a:1"}]}}
at: /spec
rows:
  selector: [Replace, Replace, {}, {selector: {matchLabels: {tier: b}}}]
---
source: SetDefaults_ReplicationController
base:
  apiVersion: v1
  kind: ReplicationController
  spec: {template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: "a:1"}]}}}
at: /spec/template/metadata
rows:
  derived-selector: [Update, Update, {}, {labels: {app: b}}]
---
source: SetDefaults_Container
base: {apiVersion: v1, kind: PodTemplate, template: {spec: {containers: [{name: app, image: "a:1"}]}}}
at: /template/spec/containers/0
rows:
  latest: [Update, Update, {image: a}, {}]
---
source: ValidateControllerRevisionUpdate
base: {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {a: 1}}
rows:
  data: [Replace, Replace, {}, {data: {a: 2}}]
---
source: SetDefaults_Job, ValidateJobSpecUpdate, validatePodTemplateUpdate
base:
  apiVersion: batch/v1
  kind: Job
  metadata: {annotations: {simulator.windlass.dev/hold: "true"}}
  spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: app, image: "a:1"}]}}}
at: /spec
rows:
  limits: [Update, Update, {}, {backoffLimit: 1, activeDeadlineSeconds: 600}]
  parallelism: [Update, Update, {completions: 2}, {completions: 2, parallelism: 2}]
  derived-completions: [Replace, Replace, {}, {parallelism: 2}]
  completions: [Replace, Replace, {}, {completions: 2}]
  indexed: [Replace, Replace, {completions: 1}, {completions: 1, completionMode: Indexed}]
  per-index: [Replace, Replace, {completions: 1, completionMode: Indexed}, {completions: 1, completionMode: Indexed, backoffLimitPerIndex: 1}]
  failure-policy: [Replace, Replace, {}, {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]}}]
  template: [Replace, Replace, {}, {template: {spec: {restartPolicy: OnFailure}}}]
  selector: [Replace, Replace, {}, {manualSelector: true, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}}}]
  scheduling: [Update, Update, {}, {template: {spec: {nodeSelector: {a: b}}}}]
---
source: SetDefaults_CronJob, SetDefaults_Container
base:
  apiVersion: batch/v1
  kind: CronJob
  spec:
    schedule: "0 0 * * *"
    jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "a:1"}]}}}}
at: /spec
rows:
  defaults: [Update, Update, {}, {concurrencyPolicy: Forbid, suspend: true, failedJobsHistoryLimit: 5}]
  latest: [Update, Update, {}, {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: a}]}}}}}]
---
source: SetDefaults_Pod, ValidatePodUpdate
base: {apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: "a:1"}]}}
at: /spec
rows:
  image: [Update, Update, {}, {containers: [{name: app, image: "a:2"}]}]
  latest: [Replace, Replace, {}, {containers: [{name: app, image: a}]}]
  args: [Replace, Replace, {}, {containers: [{name: app, image: "a:1", args: [a]}]}]
  sidecar: [Replace, Replace, {}, {containers: [{name: app, image: "a:1"}, {name: side, image: "b:1"}]}]
  deadline: [Update, Replace, {}, {activeDeadlineSeconds: 600}]
  gates: [Update, Replace, {schedulingGates: [{name: a}]}, {}]
  tolerations: [Replace, Replace, {tolerations: [{key: a, operator: Exists}]}, {tolerations: [{key: b, operator: Exists}]}]
---
source: SetDefaults_Service, patchAllocatedValues, dropTypeDependentFields, ValidateServiceUpdate
base: {apiVersion: v1, kind: Service, spec: {selector: {app: a}, ports: [{name: a, port: 80}]}}
at: /spec
rows:
  headless: [Replace, Replace, {clusterIP: None}, {}]
  headless-exposed: [Replace, Replace, {clusterIP: None}, {type: NodePort}]
  headless-port: [Update, Update, {clusterIP: None}, {clusterIP: None, ports: [{name: a, port: 81}]}]
  address: [Replace, Replace, {clusterIP: 127.96.0.21}, {clusterIP: 127.96.0.22}]
  address-dropped: [Update, Update, {clusterIP: 127.96.0.23}, {}]
  node-port: [Update, Update, {}, {type: NodePort}]
  node-port-pinned: [Update, Update, {type: NodePort, ports: [{name: a, port: 80, nodePort: 30021}]}, {type: NodePort}]
  port-renamed: [Update, Update, {type: NodePort}, {type: NodePort, ports: [{name: b, port: 80}]}]
  target-port: [Update, Update, {}, {ports: [{name: a, port: 80, targetPort: web}]}]
  balancer: [Update, Update, {}, {type: LoadBalancer, externalTrafficPolicy: Local}]
  balancer-to-node-port: [Update, Update, {type: LoadBalancer}, {type: NodePort}]
  balancer-class: [Replace, Replace, {type: LoadBalancer}, {type: LoadBalancer, loadBalancerClass: a.test/b}]
  health-port: [Replace, Replace, {type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30022}, {type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30023}]
  external-name: [Update, Update, {}, {type: ExternalName, externalName: a.test}]
  external-ips: [Update, Update, {}, {externalIPs: [192.0.2.1]}]
  affinity: [Update, Update, {}, {sessionAffinity: ClientIP, internalTrafficPolicy: Local}]
  family-policy: [Update, Replace, {}, {ipFamilyPolicy: PreferDualStack}]
  family-policy-default: [Update, Update, {}, {ipFamilyPolicy: SingleStack, ipFamilies: [IPv4], type: ClusterIP}]
---
source: SetDefaults_Endpoints
base: {apiVersion: v1, kind: Endpoints}
rows:
  protocol: [Update, Update, {subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 53}]}]}, {subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 53, protocol: UDP}]}]}]
---
source: ValidateEndpointSliceUpdate
base: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice}
rows:
  address-type: [Replace, Replace, {addressType: IPv4}, {addressType: IPv6}]
---
source: ValidateConfigMapUpdate
base: {apiVersion: v1, kind: ConfigMap, data: {a: one}}
rows:
  binary: [Update, Update, {}, {data: null, binaryData: {a: b25l}}]
  frozen: [Update, Replace, {}, {immutable: true}]
  frozen-data: [Replace, Replace, {immutable: true}, {immutable: true, data: {a: two}}]
  frozen-kept: [Refused, Refused, {immutable: true, metadata: {annotations: {windlass.dev/keep: "true"}}}, {metadata: {annotations: {windlass.dev/keep: "true"}}}]
---
source: SetDefaults_Secret, ValidateSecretUpdate
base: {apiVersion: v1, kind: Secret, data: {username: b25l}}
rows:
  data: [Update, Update, {}, {data: {username: null, password: dHdv}}]
  type: [Replace, Replace, {}, {type: kubernetes.io/basic-auth}]
  frozen: [Update, Replace, {}, {immutable: true}]
---
source: ValidatePersistentVolumeClaimUpdate
base: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
at: /spec
rows:
  class: [Refused, Refused, {storageClassName: a}, {storageClassName: b}]
  access: [Refused, Refused, {}, {accessModes: [ReadWriteMany]}]
  mode: [Refused, Refused, {}, {volumeMode: Block}]
  volume: [Refused, Refused, {volumeName: a}, {volumeName: b}]
  unbound-size: [Refused, Refused, {}, {resources: {requests: {storage: 2Gi}}}]
---
source: SetDefaults_PersistentVolume, ValidatePersistentVolumeUpdate
base: {apiVersion: v1, kind: PersistentVolume, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}}
at: /spec
rows:
  reclaim: [Update, Update, {}, {persistentVolumeReclaimPolicy: Delete}]
  source: [Refused, Refused, {}, {hostPath: {path: /b}}]
  mode: [Refused, Refused, {}, {volumeMode: Block}]
---
source: ValidateResourceQuotaUpdate
base: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: "100"}}}
at: /spec
rows:
  scopes: [Replace, Replace, {}, {scopes: [Terminating]}]
---
source: SetDefaults_LimitRangeItem
base: {apiVersion: v1, kind: LimitRange, metadata: {namespace: $-sys}}
rows:
  derived: [Update, Update, {spec: {limits: [{type: Container, max: {cpu: "1"}}]}}, {spec: {limits: [{type: Container, max: {cpu: "2"}}]}}]
---
source: ValidateRoleBindingUpdate, SetDefaults_Subject
base: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: $}]}
rows:
  role: [Replace, Replace, {}, {roleRef: {name: edit}}]
  subject: [Update, Update, {}, {subjects: [{kind: ServiceAccount, name: a}]}]
---
source: ValidateClusterRoleBindingUpdate
base: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: $}]}
rows:
  role: [Replace, Replace, {}, {roleRef: {name: edit}}]
---
source: ValidateStorageClassUpdate, SetDefaults_StorageClass
base: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: a.test}
rows:
  parameters: [Replace, Replace, {parameters: {a: "1"}}, {parameters: {a: "1", b: "2"}}]
  provisioner: [Replace, Replace, {}, {provisioner: b.test}]
  reclaim: [Replace, Replace, {}, {reclaimPolicy: Retain}]
  binding: [Replace, Replace, {}, {volumeBindingMode: WaitForFirstConsumer}]
  expansion: [Update, Update, {}, {allowVolumeExpansion: true}]
---
source: ValidateVolumeAttributesClassUpdate
base: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: a.test, parameters: {a: "1"}}
rows:
  parameters: [Replace, Replace, {}, {parameters: {a: "2"}}]
  driver: [Replace, Replace, {}, {driverName: b.test}]
---
source: ValidateCSIDriverUpdate, SetDefaults_CSIDriver
base: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {}}
at: /spec
rows:
  attach: [Replace, Replace, {}, {attachRequired: false}]
  modes: [Replace, Replace, {}, {volumeLifecycleModes: [Ephemeral]}]
  defaults: [Update, Update, {}, {podInfoOnMount: true, fsGroupPolicy: File, requiresRepublish: true}]
---
source: ValidateCSIStorageCapacityUpdate
base: {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a}
rows:
  class: [Replace, Replace, {}, {storageClassName: b}]
  topology: [Replace, Replace, {}, {nodeTopology: {matchLabels: {a: b}}}]
---
source: ValidatePriorityClassUpdate
base: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1}
rows:
  value: [Replace, Replace, {}, {value: 2}]
  preemption: [Replace, Replace, {}, {preemptionPolicy: Never}]
---
source: ValidateRuntimeClassUpdate
base: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}
rows:
  handler: [Replace, Replace, {}, {handler: b}]
---
source: ValidateIngressClassUpdate, SetDefaults_IngressClass
base: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: a.test/a}}
at: /spec
rows:
  controller: [Replace, Replace, {}, {controller: a.test/b}]
  scope: [Update, Update, {parameters: {kind: A, name: a}}, {parameters: {kind: A, name: a, scope: Namespace, namespace: a}}]
---
source: validateIngressBackend
base: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {}}
at: /spec
rows:
  backend: [Update, Update, {defaultBackend: {service: {name: a, port: {number: 80}}}}, {defaultBackend: {resource: {kind: A, name: a}}}]
  port: [Update, Update, {defaultBackend: {service: {name: a, port: {number: 80}}}}, {defaultBackend: {service: {name: a, port: {name: a}}}}]
---
source: SetDefaults_NetworkPolicy
base: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}
at: /spec
rows:
  derived-types: [Update, Update, {}, {egress: [{ports: [{port: 53}]}]}]
---
source: ValidatePodDisruptionBudgetSpec
base: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {selector: {matchLabels: {app: none}}}}
at: /spec
rows:
  bound: [Update, Update, {minAvailable: 1}, {maxUnavailable: 1}]
---
source: SetDefaults_HorizontalPodAutoscaler, SetDefaults_HorizontalPodAutoscalerBehavior
base: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}}
at: /spec
rows:
  metrics: [Update, Update, {}, {minReplicas: 2, metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]}]
  behavior: [Update, Update, {}, {behavior: {scaleDown: {selectPolicy: Disabled}}}]
---
source: SetDefaults_ValidatingWebhook, SetDefaults_ServiceReference
base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  webhooks: [{name: a.$.test, admissionReviewVersions: [v1], sideEffects: None}]
at: /webhooks/0
rows:
  client: [Update, Update, {clientConfig: {service: {namespace: $, name: a}}}, {clientConfig: {url: "https://a.test"}, timeoutSeconds: 1}]
---
source: SetDefaults_MutatingWebhook
base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  webhooks: [{name: a.$.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: $, name: a}}}]
at: /webhooks/0
rows:
  defaults: [Update, Update, {}, {reinvocationPolicy: IfNeeded, matchPolicy: Exact, failurePolicy: Ignore}]
---
source: SetDefaults_ValidatingAdmissionPolicySpec
base:
  apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  spec: {validations: [{expression: "true"}], matchConstraints: {resourceRules: [{apiGroups: [$.test], apiVersions: [v1], operations: [CREATE], resources: [none]}]}}
at: /spec
rows:
  defaults: [Update, Update, {}, {failurePolicy: Ignore, matchConstraints: {matchPolicy: Exact}}]
---
source: validateParamRef
base: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: $-none, validationActions: [Warn]}}
at: /spec
rows:
  parameters: [Update, Update, {paramRef: {name: a, parameterNotFoundAction: Allow}}, {paramRef: {selector: {}, parameterNotFoundAction: Allow}}]
---
source: SetDefaults_FlowSchemaSpec
base: {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, spec: {priorityLevelConfiguration: {name: catch-all}}}
at: /spec
rows:
  precedence: [Update, Update, {}, {matchingPrecedence: 9000}]
---
source: SetDefaults_LimitedPriorityLevelConfiguration, SetDefaults_QueuingConfiguration, ValidateLimitResponse
base: {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, spec: {type: Limited, limited: {nominalConcurrencyShares: 1}}}
at: /spec/limited
rows:
  response: [Update, Update, {limitResponse: {type: Queue, queuing: {queues: 16}}}, {limitResponse: {type: Reject}}]
---
source: ValidateResourceClaimTemplateUpdate
base: {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: {}}}
at: /spec/spec
rows:
  spec: [Replace, Replace, {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}, {devices: {requests: [{name: a, exactly: {deviceClassName: b}}]}}]
---
source: ValidateResourceClaimUpdate
base: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: {}}
at: /spec
rows:
  spec: [Replace, Replace, {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}, {devices: {requests: [{name: a, exactly: {deviceClassName: b}}]}}]
