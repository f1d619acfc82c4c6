rule_files: [../../docs/deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'cursor_self_hosted_worker_connected{instance="down"}', values: 1 0x30}
      - {series: 'cursor_self_hosted_worker_connected{instance="blip"}', values: 1x18 0 1x10}
      - {series: 'cursor_self_hosted_worker_session_ends_total{instance="cut",reason="session_error"}', values: 0+1x30}
      - {series: 'paddock_controller_spawns_total{pool="bad"}', values: 0+2x30}
      - {series: 'paddock_controller_spawn_failures_total{pool="bad"}', values: 0+2x30}
      - {series: 'paddock_controller_spawns_total{pool="good"}', values: 0+9x30}
      - {series: 'paddock_controller_spawn_failures_total{pool="good"}', values: 0+1x30}
      - {series: 'paddock_controller_teardowns_total{pool="bad",outcome="failed"}', values: 0x10 1x20}
    promql_expr_test:
      - expr: count by (alertname, instance, pool) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="PaddockWorkerDisconnected",instance="down"}', value: 1}
          - {labels: '{alertname="PaddockLinkFlapping",instance="cut"}', value: 1}
          - {labels: '{alertname="PaddockSpawnsFailing",pool="bad"}', value: 1}
          - {labels: '{alertname="PaddockTeardownFailed",pool="bad"}', value: 1}
