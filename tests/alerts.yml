# For promtool test rules.
rule_files: [../tools/fleet/alerts.yml]
tests:
  # GPU 0 is held idle, 1 is held and works, 2 is idle with no holder, and 3 is lost. Host b freezes, and c falls silent.
  - interval: 1m
    input_series:
      - {series: 'gputools_holder_info{host="a",gpu="0",user="user1"}', values: 1x120}
      - {series: 'gputools_holder_info{host="a",gpu="1",user="user2"}', values: 1x120}
      - {series: 'gputools_sm_seconds_total{host="a",gpu="0"}', values: 0+6x120}
      - {series: 'gputools_sm_seconds_total{host="a",gpu="1"}', values: 0+60x120}
      - {series: 'gputools_sm_seconds_total{host="a",gpu="2"}', values: 0x120}
      - {series: 'gputools_sampled_seconds_total{host="a",gpu="0"}', values: 0+60x120}
      - {series: 'gputools_sampled_seconds_total{host="a",gpu="1"}', values: 0+60x120}
      - {series: 'gputools_sampled_seconds_total{host="a",gpu="2"}', values: 0+60x120}
      - {series: 'gputools_sm_count{host="a",gpu="0"}', values: 132x120}
      - {series: 'gputools_sm_count{host="a",gpu="3"}', values: 132x30 stale}
      - {series: 'gputools_holder_info{host="b",gpu="0",user="user3"}', values: 1x120}
      - {series: 'gputools_sm_seconds_total{host="b",gpu="0"}', values: 0+600x30 18000x90}
      - {series: 'gputools_sampled_seconds_total{host="b",gpu="0"}', values: 0+60x30 1800x90}
      - {series: 'gputools_sm_count{host="b",gpu="0"}', values: 132x120}
      - {series: 'gputools_sampled_seconds_total{host="c",gpu="0"}', values: 0+60x30 stale}
      - {series: 'gputools_sm_count{host="c",gpu="0"}', values: 132x30 stale}
    alert_rule_test:
      - {eval_time: 50m, alertname: GpuHeldIdle, exp_alerts: []}
      - eval_time: 115m
        alertname: GpuHeldIdle
        exp_alerts:
          - exp_labels: {severity: warning, host: a, gpu: "0", user: user1}
            exp_annotations: {summary: user1 has held GPU 0 of a idle for an hour}
      - {eval_time: 30m, alertname: GpuSamplerDead, exp_alerts: []}
      - eval_time: 45m
        alertname: GpuSamplerDead
        exp_alerts:
          - exp_labels: {severity: warning, host: b}
            exp_annotations: {summary: b gives no GPU readings; see systemctl status gputools-metrics}
          - exp_labels: {severity: warning, host: c}
            exp_annotations: {summary: c gives no GPU readings; see systemctl status gputools-metrics}
      - eval_time: 45m
        alertname: GpuLost
        exp_alerts:
          - exp_labels: {severity: warning, host: a, gpu: "3"}
            exp_annotations: {summary: GPU 3 of a gives no readings; look for Xid errors in dmesg}

  # No card has SM activity for long. Host d's GPU 0 works and its GPU 1 is lost, e's sampler freezes, and f's DCGM stops.
  - interval: 1m
    input_series:
      - {series: 'gputools_holder_info{host="d",gpu="0"}', values: 1x120}
      - {series: 'gputools_busy_seconds_total{host="d",gpu="0"}', values: 0+1x120}
      - {series: 'gputools_busy_sampled_seconds_total{host="d",gpu="0"}', values: 0+60x120}
      - {series: 'gputools_busy_sampled_seconds_total{host="d",gpu="1"}', values: 0+60x30 1800x90}
      - {series: 'gputools_busy_sampled_seconds_total{host="e",gpu="0"}', values: 0+60x30 stale}
      - {series: 'gputools_sm_count{host="f",gpu="0"}', values: 108x120}
      - {series: 'gputools_sampled_seconds_total{host="f",gpu="0"}', values: 0+60x30 1800x90}
      - {series: 'gputools_busy_sampled_seconds_total{host="f",gpu="0"}', values: 0+60x120}
    promql_expr_test:
      - expr: count by (alertname, host, gpu) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="GpuLost",host="d",gpu="1"}', value: 1}
          - {labels: '{alertname="GpuSamplerDead",host="e"}', value: 1}
          - {labels: '{alertname="GpuCountersLost",host="f",gpu="0"}', value: 1}

  # GPU 0 is allocated and never opened, 1 is opened after ten minutes, and 2 is free.
  - interval: 1m
    input_series:
      - {series: 'gputools_holder_info{host="g",gpu="0",user="user1",gpu_job="7"}', values: 1x60}
      - {series: 'gputools_holder_info{host="g",gpu="1",user="user2",gpu_job="8"}', values: 1x60}
      - {series: 'gputools_allocated_jobs{host="g",gpu="0"}', values: 1x60}
      - {series: 'gputools_allocated_jobs{host="g",gpu="1"}', values: 1x60}
      - {series: 'gputools_allocated_jobs{host="g",gpu="2"}', values: 0x60}
      - {series: 'gputools_processes{host="g",gpu="0"}', values: 0x60}
      - {series: 'gputools_processes{host="g",gpu="1"}', values: 0x10 1x50}
      - {series: 'gputools_processes{host="g",gpu="2"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: GpuNeverOpened, exp_alerts: []}
      - eval_time: 35m
        alertname: GpuNeverOpened
        exp_alerts:
          - exp_labels: {severity: warning, host: g, gpu: "0", user: user1, gpu_job: "7"}
            exp_annotations: {summary: Job 7 of user1 has left GPU 0 of g unopened for half an hour}

  # GPU 0 is stalled, 1 waits for most of each step and works, and 2 only decodes video.
  - interval: 1m
    input_series:
      - {series: 'gputools_holder_info{host="h",gpu="0"}', values: 1x90}
      - {series: 'gputools_holder_info{host="h",gpu="1"}', values: 1x90}
      - {series: 'gputools_holder_info{host="h",gpu="2"}', values: 1x90}
      - {series: 'gputools_stalled_ratio{host="h",gpu="0"}', values: 1x90}
      - {series: 'gputools_stalled_ratio{host="h",gpu="1"}', values: 0.95x90}
      - {series: 'gputools_busy_ratio{host="h",gpu="0"}', values: 1x90}
      - {series: 'gputools_busy_ratio{host="h",gpu="1"}', values: 1x90}
      - {series: 'gputools_video_ratio{host="h",gpu="2"}', values: 0.3x90}
      - {series: 'gputools_sm_seconds_total{host="h",gpu="2"}', values: 0x90}
      - {series: 'gputools_sampled_seconds_total{host="h",gpu="2"}', values: 0+60x90}
    promql_expr_test:
      - expr: count by (alertname, host, gpu) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="GpuStalled",host="h",gpu="0"}', value: 1}
