groups:
  - name: paddock
    rules:
      - alert: PaddockWorkerDisconnected
        expr: cursor_self_hosted_worker_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to the hub. Run `worker debug` there."
      - alert: PaddockLinkFlapping
        expr: sum without (reason) (increase(cursor_self_hosted_worker_session_ends_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its link. Look for a proxy that cuts connections."
      - alert: PaddockSpawnsFailing
        expr: increase(paddock_controller_spawn_failures_total[10m]) > increase(paddock_controller_spawns_total[10m]) / 2
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Most spawns for pool {{ $labels.pool }} fail. `paddock why` shows the hook's error."
      - alert: PaddockTeardownFailed
        expr: increase(paddock_controller_teardowns_total{outcome="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A machine of pool {{ $labels.pool }} may be left running. The controller's log names it."
