groups:
  - name: kcompat
    rules:
      # Uses the timestamp, because increase() would miss the first reset of each series.
      - alert: KcompatCounterReset
        expr: time() - kcompat_last_reset_timestamp_seconds < 600
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.counter }} of
            {{ with $labels.target_lid }}LID {{ . }}{{ else }}{{ or $labels.device "a device" }}{{ end }}
            port {{ $labels.port }} was reset on {{ $labels.instance }} by
            {{ with $labels.source_lid }}LID {{ . }}{{ else }}{{ or $labels.comm "another node" }}{{ end }}
            {{- with $labels.uid }}, uid {{ . }}{{ end }}
            {{- with $labels.job_id }}, job {{ . }}{{ end }}
            {{- with $labels.pod_uid }}, pod {{ . }}{{ end }}
            {{- with $labels.unit }}, in {{ . }}{{ end }}
      - alert: KcompatCounterSaturated
        expr: kcompat_saturated == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.counter }} of
            {{ with $labels.target_lid }}LID {{ . }}{{ else }}{{ $labels.device }}{{ end }}
            port {{ $labels.port }}, as read on {{ $labels.instance }}, has stopped at its maximum
      - alert: KcompatEventsLost
        expr: increase(kcompat_lost_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.probe }} calls on {{ $labels.instance }} were not recorded: {{ $labels.cause }}"

      # While one of these fires, the silence of those above proves nothing.
      - alert: KcompatPathUntraced
        expr: kcompat_untraced == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.probe }} calls on {{ $labels.instance }} are not traced; kcompat's log says why"
      - alert: KcompatFilterUnmatched
        expr: kcompat_filter_unmatched == 1
        labels:
          severity: warning
        annotations:
          summary: "The --pid or --device of kcompat on {{ $labels.instance }} matches nothing"
      - alert: KcompatRecordingFailed
        expr: kcompat_recording_failed == 1
        labels:
          severity: warning
        annotations:
          summary: "kcompat on {{ $labels.instance }} cannot write its recording"
      # The second part picks kcompat's targets, whatever their job is called.
      - alert: KcompatDown
        expr: up == 0 and on (job, instance) last_over_time(kcompat_series_overflows_total[1d])
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "kcompat on {{ $labels.instance }} does not answer"
