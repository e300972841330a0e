# Everything under spec is also a plain Prometheus rule file, which is how scripts/check-deploy tests it.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: windlass
spec:
  groups:
  - name: windlass
    # Each rule keeps only the name, so that a change of pod or phase does not restart its clock.
    # The look back bridges a change of leader, when no pod reports the installation.
    rules:
    # AwaitingApproval waits for a person on purpose, and OutsideWindow for its time.
    - alert: WindlassInstallationStuck
      expr: |-
        max by (name) (max_over_time(windlass_installation_phase{phase=~"Pending|Installing|Upgrading|Terminating"}[2m])) == 1
        unless on (name) max_over_time(windlass_installation_outside_window[2m])
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: Installation {{ $labels.name }} has not settled for 30 minutes.
        description: Run `windlass status {{ $labels.name }}` to see what it waits for.
    - alert: WindlassInstallationFailed
      expr: |-
        max by (name) (
          max_over_time(windlass_installation_phase{phase=~"Failed|Degraded"}[2m])
          or max_over_time(windlass_installation_degraded[2m])
        ) == 1
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Installation {{ $labels.name }} is failed or degraded.
        description: Run `windlass status {{ $labels.name }}` for the cause and the way out.
    # A pin and a suspension are meant for an incident, and are easily forgotten after it.
    - alert: WindlassInstallationPinned
      expr: max by (name) (max_over_time(windlass_installation_pinned{holds_back_change="true"}[2m])) == 1
      for: 24h
      labels:
        severity: warning
      annotations:
        summary: A pin has held back the spec of installation {{ $labels.name }} for a day.
        description: No release reaches it until you run `windlass unpin {{ $labels.name }}`.
    - alert: WindlassInstallationSuspended
      expr: max by (name) (max_over_time(windlass_installation_suspended[2m])) == 1
      for: 24h
      labels:
        severity: warning
      annotations:
        summary: Installation {{ $labels.name }} has been suspended for a day.
        description: It is neither upgraded nor repaired until you run `windlass resume {{ $labels.name }}`.
    # A rollout may take days, and an installation that holds it up has its own alert.
    - alert: WindlassFleetStuck
      expr: |-
        max by (name) (max_over_time(windlass_fleet_phase{phase=~"Pending|Installing|Upgrading|Terminating"}[2m])) == 1
        unless on (name) max_over_time(windlass_fleet_reason{reason=~"Progressing|OutsideWindow"}[2m])
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: Fleet {{ $labels.name }} has been unable to go on for 30 minutes.
        description: Run `windlass status {{ $labels.name }}` to see what it waits for.
    - alert: WindlassFleetFailed
      expr: max by (name) (max_over_time(windlass_fleet_phase{phase=~"Failed|Degraded"}[2m])) == 1
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Fleet {{ $labels.name }} is failed or degraded.
        description: Run `windlass status {{ $labels.name }}` to see which cluster halts its rollout.
    - alert: WindlassFleetPinned
      expr: max by (name) (max_over_time(windlass_fleet_pinned[2m])) == 1
      for: 24h
      labels:
        severity: warning
      annotations:
        summary: Fleet {{ $labels.name }} has been pinned for a day.
        description: No release reaches its clusters until you run `windlass unpin {{ $labels.name }}`.
    - alert: WindlassMemberUnreachable
      expr: max by (name) (max_over_time(windlass_member_ready[2m])) == 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Member cluster {{ $labels.name }} cannot be used.
        description: Run `kubectl describe membercluster {{ $labels.name }}` for the cause.
    # A token that is being renewed changes at least once a day.
    - alert: WindlassMemberTokenExpiring
      expr: |-
        max by (name) (max_over_time(windlass_member_token_expiry_timestamp_seconds[2m])) - time() < 7 * 86400
        unless on (name) changes(windlass_member_token_expiry_timestamp_seconds[25h]) > 0
      for: 25h
      labels:
        severity: warning
      annotations:
        summary: The token for member cluster {{ $labels.name }} ends within a week, and is not being renewed.
        description: Run `windlass status --cluster {{ $labels.name }}` for the cause.
    - alert: WindlassNoLeader
      expr: absent(windlass_leader == 1)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No Windlass replica is the leader, or none can be scraped.
        description: Operators keep running, but nothing is installed, upgraded or repaired.
