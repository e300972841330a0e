apiVersion: v2
name: windlass
description: A Kubernetes operator that installs, upgrades, repairs and removes other operators
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
