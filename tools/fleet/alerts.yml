groups:
  - name: gputools
    rules:
      - alert: GpuHeldIdle
        # One holder for an hour, and no ten minutes of it with half an SM busy. A card with no SM activity is idle under 1% utilization.
        # Encoding or decoding video is work too.
        expr: |
          gputools_holder_info
          and on (instance, host, gpu) (
            rate(gputools_sm_seconds_total[10m]) / rate(gputools_sampled_seconds_total[10m]) < 0.5
            or (
              rate(gputools_busy_seconds_total[10m]) / rate(gputools_busy_sampled_seconds_total[10m]) < 0.01
              unless rate(gputools_sampled_seconds_total[10m]) > 0
            )
          )
          unless on (instance, host, gpu) max_over_time(gputools_video_ratio[10m]) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.user "Someone" }} has held GPU {{ $labels.gpu }} of {{ $labels.host }} idle for an hour'

      - alert: GpuStalled
        # For half an hour a kernel has run and done nothing, as when a collective waits for a rank that has died.
        expr: |
          gputools_holder_info
          and on (instance, host, gpu) (gputools_stalled_ratio > 0.9 and gputools_busy_ratio - gputools_stalled_ratio < 0.0001)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'GPU {{ $labels.gpu }} of {{ $labels.host }} looks busy, but has done no work for half an hour; see gpu-idle'

      - alert: GpuNeverOpened
        # A scheduler has given the GPU to a job, and for half an hour no process has had it.
        expr: |
          gputools_holder_info
          and on (instance, host, gpu) (gputools_allocated_jobs > 0 and gputools_processes == 0)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: '{{ with $labels.gpu_job }}Job {{ . }}{{ else }}A job{{ end }}{{ with $labels.user }} of {{ . }}{{ end }} has left GPU {{ $labels.gpu }} of {{ $labels.host }} unopened for half an hour'

      - alert: GpuSamplerDead
        # By host, as MIG devices come and go. A host that is taken away stops alerting after a day.
        expr: |
          count by (instance, host) (last_over_time(gputools_sm_count[1d]) or last_over_time(gputools_busy_sampled_seconds_total[1d]))
          unless on (instance, host)
          (changes(gputools_sampled_seconds_total[5m]) > 0 or changes(gputools_busy_sampled_seconds_total[5m]) > 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} gives no GPU readings; see systemctl status gputools-metrics"

      - alert: GpuLost
        # One whole GPU, while its host gives other readings. One that is put into MIG mode alerts too, for a day.
        expr: |
          (
            (last_over_time(gputools_sm_count{gpu!~".*:.*"}[1d]) or last_over_time(gputools_busy_sampled_seconds_total{gpu!~".*:.*"}[1d]))
            unless on (instance, host, gpu)
            (changes(gputools_sampled_seconds_total[5m]) > 0 or changes(gputools_busy_sampled_seconds_total[5m]) > 0)
          )
          and on (instance, host)
          (changes(gputools_sampled_seconds_total[5m]) > 0 or changes(gputools_busy_sampled_seconds_total[5m]) > 0)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.host }} gives no readings; look for Xid errors in dmesg"

      - alert: GpuCountersLost
        # A GPU that has had SM activity now gives only utilization, as when its DCGM engine has stopped.
        expr: |
          changes(gputools_sampled_seconds_total[5m]) == 0
          and on (instance, host, gpu)
          changes(gputools_busy_sampled_seconds_total[5m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.host }} gives no SM activity; see journalctl -u gputools-metrics"
