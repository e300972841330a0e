# Run by scripts/check-deploy, which extracts groups.yaml from rules.yaml.
rule_files: [groups.yaml]
tests:
- name: an installation is stuck across a change of phase and a gap between leaders
  interval: 1m
  input_series:
  - {series: 'windlass_installation_phase{name="a", phase="Pending", pod="one"}', values: 1x15 stale}
  - {series: 'windlass_installation_phase{name="a", phase="Installing", pod="two"}', values: _x17 1x20 stale}
  - {series: 'windlass_installation_phase{name="a", phase="Ready", pod="two"}', values: _x38 1x10}
  alert_rule_test:
  - {alertname: WindlassInstallationStuck, eval_time: 29m}
  - alertname: WindlassInstallationStuck
    eval_time: 31m
    exp_alerts:
    - exp_labels: {name: a, severity: warning}
      exp_annotations:
        summary: Installation a has not settled for 30 minutes.
        description: Run `windlass status a` to see what it waits for.
  - {alertname: WindlassInstallationStuck, eval_time: 41m}

- name: installations that are ready, suspended, unapproved or outside their window are neither stuck nor failed
  interval: 1m
  input_series:
  - {series: 'windlass_installation_phase{name="a", phase="Ready"}', values: 1x60}
  - {series: 'windlass_installation_phase{name="b", phase="Suspended"}', values: 1x60}
  - {series: 'windlass_installation_phase{name="c", phase="AwaitingApproval"}', values: 1x60}
  - {series: 'windlass_installation_phase{name="d", phase="Pending"}', values: 1x60}
  - {series: 'windlass_installation_outside_window{name="d"}', values: 1x60}
  alert_rule_test:
  - {alertname: WindlassInstallationStuck, eval_time: 60m}
  - {alertname: WindlassInstallationFailed, eval_time: 60m}

- name: lasting failure and degradation alert, and a short one does not
  interval: 1m
  input_series:
  - {series: 'windlass_installation_phase{name="a", phase="Failed"}', values: 1x20}
  - {series: 'windlass_installation_phase{name="b", phase="Degraded"}', values: 1x20}
  - {series: 'windlass_installation_phase{name="c", phase="Degraded"}', values: 1x4 stale}
  - {series: 'windlass_installation_phase{name="d", phase="AwaitingApproval"}', values: 1x20}
  - {series: 'windlass_installation_degraded{name="d"}', values: 1x20}
  alert_rule_test:
  - {alertname: WindlassInstallationFailed, eval_time: 9m}
  - alertname: WindlassInstallationFailed
    eval_time: 10m
    exp_alerts:
    - exp_labels: {name: a, severity: warning}
      exp_annotations:
        summary: Installation a is failed or degraded.
        description: Run `windlass status a` for the cause and the way out.
    - exp_labels: {name: b, severity: warning}
      exp_annotations:
        summary: Installation b is failed or degraded.
        description: Run `windlass status b` for the cause and the way out.
    - exp_labels: {name: d, severity: warning}
      exp_annotations:
        summary: Installation d is failed or degraded.
        description: Run `windlass status d` for the cause and the way out.

- name: a pin that holds back a change and a suspension alert after a day
  interval: 1m
  input_series:
  - {series: 'windlass_installation_pinned{name="a", holds_back_change="true"}', values: 1x1500}
  - {series: 'windlass_installation_pinned{name="b", holds_back_change="false"}', values: 1x1500}
  - {series: 'windlass_installation_suspended{name="c"}', values: 1x1500}
  - {series: 'windlass_installation_suspended{name="d"}', values: 1x600 stale}
  alert_rule_test:
  - {alertname: WindlassInstallationPinned, eval_time: 23h}
  - {alertname: WindlassInstallationSuspended, eval_time: 23h}
  - alertname: WindlassInstallationPinned
    eval_time: 24h
    exp_alerts:
    - exp_labels: {name: a, severity: warning}
      exp_annotations:
        summary: A pin has held back the spec of installation a for a day.
        description: No release reaches it until you run `windlass unpin a`.
  - alertname: WindlassInstallationSuspended
    eval_time: 24h
    exp_alerts:
    - exp_labels: {name: c, severity: warning}
      exp_annotations:
        summary: Installation c has been suspended for a day.
        description: It is neither upgraded nor repaired until you run `windlass resume c`.

- name: a halted fleet and a member that stays away alert, and a member that returns does not
  interval: 1m
  input_series:
  - {series: 'windlass_fleet_phase{name="a", phase="Failed"}', values: 1x20}
  - {series: 'windlass_fleet_phase{name="b", phase="Upgrading"}', values: 1x20}
  - {series: 'windlass_member_ready{name="gone"}', values: 1 0x20}
  - {series: 'windlass_member_ready{name="back"}', values: 0x8 1x12}
  alert_rule_test:
  - alertname: WindlassFleetFailed
    eval_time: 15m
    exp_alerts:
    - exp_labels: {name: a, severity: warning}
      exp_annotations:
        summary: Fleet a is failed or degraded.
        description: Run `windlass status a` to see which cluster halts its rollout.
  - alertname: WindlassMemberUnreachable
    eval_time: 15m
    exp_alerts:
    - exp_labels: {name: gone, severity: warning}
      exp_annotations:
        summary: Member cluster gone cannot be used.
        description: Run `kubectl describe membercluster gone` for the cause.

- name: a token that nobody renews alerts, and one that is short and renewed does not
  interval: 1m
  input_series:
  - {series: 'windlass_member_token_expiry_timestamp_seconds{name="stale"}', values: 500000x1600}
  - {series: 'windlass_member_token_expiry_timestamp_seconds{name="short"}', values: 86400x800 134400x800}
  - {series: 'windlass_member_token_expiry_timestamp_seconds{name="long"}', values: 1200000x1600}
  alert_rule_test:
  - alertname: WindlassMemberTokenExpiring
    eval_time: 26h
    exp_alerts:
    - exp_labels: {name: stale, severity: warning}
      exp_annotations:
        summary: The token for member cluster stale ends within a week, and is not being renewed.
        description: Run `windlass status --cluster stale` for the cause.

- name: a handover raises nothing, and standbys alone do
  interval: 1m
  input_series:
  - {series: 'windlass_leader{pod="one"}', values: 1x5 0x30}
  - {series: 'windlass_leader{pod="two"}', values: 0x6 1x10 0x20}
  alert_rule_test:
  - {alertname: WindlassNoLeader, eval_time: 12m}
  - alertname: WindlassNoLeader
    eval_time: 25m
    exp_alerts: &no-leader
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No Windlass replica is the leader, or none can be scraped.
        description: Operators keep running, but nothing is installed, upgraded or repaired.

- name: no replica at all is no leader
  interval: 1m
  alert_rule_test:
  - {alertname: WindlassNoLeader, eval_time: 6m, exp_alerts: *no-leader}

- name: a fleet's pin alerts after a day
  interval: 1m
  input_series:
  - {series: 'windlass_fleet_pinned{name="a"}', values: 1x1500}
  alert_rule_test:
  - {alertname: WindlassFleetPinned, eval_time: 23h}
  - alertname: WindlassFleetPinned
    eval_time: 24h
    exp_alerts:
    - exp_labels: {name: a, severity: warning}
      exp_annotations:
        summary: Fleet a has been pinned for a day.
        description: No release reaches its clusters until you run `windlass unpin a`.

- name: a fleet that cannot go on is stuck, and one that rolls out or waits for a window is not
  interval: 1m
  input_series:
  - {series: 'windlass_fleet_phase{name="a", phase="Pending"}', values: 1x40}
  - {series: 'windlass_fleet_reason{name="a", reason="SourceUnavailable"}', values: 1x40}
  - {series: 'windlass_fleet_phase{name="b", phase="Installing"}', values: 1x40}
  - {series: 'windlass_fleet_reason{name="b", reason="ApplyFailed"}', values: 1x40}
  - {series: 'windlass_fleet_phase{name="c", phase="Upgrading"}', values: 1x40}
  - {series: 'windlass_fleet_reason{name="c", reason="Progressing"}', values: 1x40}
  - {series: 'windlass_fleet_phase{name="d", phase="Pending"}', values: 1x40}
  - {series: 'windlass_fleet_reason{name="d", reason="OutsideWindow"}', values: 1x40}
  alert_rule_test:
  - {alertname: WindlassFleetStuck, eval_time: 29m}
  - alertname: WindlassFleetStuck
    eval_time: 31m
    exp_alerts:
    - exp_labels: {name: a, severity: warning}
      exp_annotations:
        summary: Fleet a has been unable to go on for 30 minutes.
        description: Run `windlass status a` to see what it waits for.
    - exp_labels: {name: b, severity: warning}
      exp_annotations:
        summary: Fleet b has been unable to go on for 30 minutes.
        description: Run `windlass status b` to see what it waits for.
